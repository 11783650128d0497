import { OnceError } from '../support/errors.js';

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function isPlainObject(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null) return false;
  // By name, so that objects of another realm (Jest) and items from `tx.get` count too.
  return (Object.getPrototypeOf(value)?.constructor?.name ?? 'Object') === 'Object';
}

/** False for NaN, for the infinities and past 2^53, where whole numbers round. */
export function isSafeNumber(value: number): boolean {
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
}

/** Passes on what is no longer text: Middy's `event-normalizer` parses bodies in place. */
export function parseJson(text: unknown, what: string): unknown {
  if (typeof text !== 'string') return text;
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch (error) {
    // The parser's own text quotes the body.
    const detail = (error as Error).message;
    throw new OnceError('InvalidMessage', `${what} is not valid JSON. For plain text, set \`format: 'text'\`.`, {
      detail,
    });
  }
}

export function parseIfJson(text: unknown): unknown {
  try {
    return parseJson(text, 'The body');
  } catch {
    return undefined;
  }
}
