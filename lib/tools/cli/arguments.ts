import { InvalidArgumentError } from 'commander';
import type { Attribute } from '../../message/attributes.js';

const UNIT_SECONDS: Readonly<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400 };
const DURATION = /^(\d+(?:\.\d+)?) ?([smhd])$/;
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d))?$/;
const ATTRIBUTE = /^([^:=]+)(?::((?:String|Number|Binary)(?:\.[^=]+)?))?=(.+)$/s;

export function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value.trim()];
}

/** A time of day needs its zone, and a bare date is midnight in UTC, like every time that we print. */
export function parseSince(value: string): number {
  const text = value.trim().toLowerCase();
  const [, amount, unit = ''] = DURATION.exec(text) ?? [];
  if (amount) return Date.now() - Number(amount) * (UNIT_SECONDS[unit] as number) * 1000;
  const date = ISO_TIME.exec(text)?.[1];
  const time = Date.parse(text.toUpperCase());
  // `Date.parse` rolls 30 February over into March.
  if (date && !Number.isNaN(time) && new Date(date).toISOString().startsWith(date)) return time;
  throw new InvalidArgumentError(
    'Use 30m, 2h, 7d, a date such as 2030-01-31, or a time with its zone: 2030-01-31T09:00Z.',
  );
}

export function parseRate(value: string): number {
  if (Number(value) >= 0.01) return Number(value);
  throw new InvalidArgumentError('Use a number from 0.01 up, such as 50 or 0.5.');
}

export function parseCount(value: string): number {
  if (/^[1-9]\d*$/.test(value)) return Number(value);
  throw new InvalidArgumentError('Use a whole number from 1 up, such as 1000000.');
}

export function parsePort(value: string): number {
  if (/^\d+$/.test(value) && Number(value) < 65_536) return Number(value);
  throw new InvalidArgumentError('Use a number from 0 to 65535.');
}

export function parseUrl(value: string): string {
  if (/^https?:\/\//i.test(value) && URL.canParse(value)) return value;
  throw new InvalidArgumentError('Use a URL such as http://127.0.0.1:4566.');
}

export function parseAttribute(text: string, earlier: readonly Attribute[] = []): Attribute[] {
  const [, name, type = 'String', value] = ATTRIBUTE.exec(text) ?? [];
  if (!name || !value) throw new InvalidArgumentError('Use name=text, name:Number=5 or name:Binary=<base64>.');
  if (earlier.some((attribute) => attribute.name === name)) throw new InvalidArgumentError('That name is given twice.');
  if (type.startsWith('Binary') && Buffer.from(value, 'base64').toString('base64') !== value) {
    throw new InvalidArgumentError('A Binary value is padded base64.');
  }
  return [...earlier, { name, type, value }];
}
