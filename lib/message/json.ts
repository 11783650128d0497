import { OnceError } from '../support/errors.js';
import { type ExactValue, isLongNumber, jsonNumber } from './numbers.js';

export type JsonObject = Record<string, unknown>;

/** Far past any real payload, and well within the stack that a schema or `JSON.stringify` needs. */
const MAX_DEPTH = 256;

// A number with an exponent or of 16 characters. Any shorter one survives `JSON.parse`. It may also match in a string.
const MAY_HOLD_LONG_NUMBER = /(?:^|[:,[])\s*-?\d(?:[\d.]{15}|[\d.]{0,14}[eE][-+]?\d+\s*(?:[,\]}]|$))/;
const ESCAPE_QUOTE_OR_LONG_NUMBER = /\\.|"|(?<![\d.])-?\d(?:[\d.]{15}|[\d.]{0,14}[eE])[-+\d.eE]*/g;
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !isLongNumber(value);
}

export function isPlainObject(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null) return false;
  // By name, so that objects of another realm (Jest) and items from `tx.get` count too.
  return (Object.getPrototypeOf(value)?.constructor?.name ?? 'Object') === 'Object';
}

/** Keeps every number exact. It passes on what is no longer text: Middy's `event-normalizer` parses bodies in place. */
export function parseJson(text: unknown, what = 'The text'): unknown {
  if (typeof text !== 'string') return text;
  const json = withoutByteOrderMark(text);
  try {
    return MAY_HOLD_LONG_NUMBER.test(json) ? parseWithLongNumbers(json) : JSON.parse(json);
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

export function withoutByteOrderMark(text: string): string {
  return text.replace(/^\uFEFF/, '');
}

/**
 * Swaps each long number for a marked string and lets `JSON.parse` read the rest, so the two agree on all else.
 * Parsers written in JavaScript build strings a character at a time, which takes some 35 bytes of memory for each.
 */
function parseWithLongNumbers(json: string): unknown {
  const mark = crypto.randomUUID();
  const numbers: ExactValue[] = [];
  let [marked, copiedTo, inString] = ['', 0, false];
  // Not `replace`, which holds all its matches at once, and a large payload has millions.
  for (const { 0: token, index } of json.matchAll(ESCAPE_QUOTE_OR_LONG_NUMBER)) {
    if (token === '"') inString = !inString;
    if (inString || token === '"' || !JSON_NUMBER.test(token)) continue;
    const value = jsonNumber(token);
    if (typeof value === 'number') continue;
    marked += `${json.slice(copiedTo, index)}"${mark}${numbers.push(value) - 1}"`;
    copiedTo = index + token.length;
  }
  if (numbers.length === 0) return JSON.parse(json);
  // A number in the place of a name would pass once it is marked.
  JSON.parse(json);

  const root = { value: JSON.parse(marked + json.slice(copiedTo)) };
  // Not a reviver, which recurses and so fails on deep nesting that `JSON.parse` takes.
  const holders: JsonObject[] = [root];
  for (let holder = holders.pop(); holder; holder = holders.pop()) {
    for (const name of Object.keys(holder)) {
      const value = holder[name];
      if (typeof value === 'object' && value !== null) holders.push(value as JsonObject);
      else if (typeof value === 'string' && value.startsWith(mark))
        holder[name] = numbers[Number(value.slice(mark.length))];
    }
  }
  return root.value;
}

/** `structuredClone` would turn a `NumberValue` into a plain object. */
export function copyOfJson(value: unknown, depth = 0): unknown {
  checkDepth(depth);
  if (Array.isArray(value)) return value.map((item) => copyOfJson(item, depth + 1));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, copyOfJson(inner, depth + 1)]));
}

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH)
    throw new OnceError('InvalidMessage', `The body is nested more than ${MAX_DEPTH} levels deep.`);
}

type Replacer = (this: JsonObject, name: string, value: unknown) => unknown;

/** `JSON.stringify`, but a `bigint` or `NumberValue` is written digit for digit. `replacer` sees all other values. */
export function stringifyJson(value: unknown, replacer?: Replacer, indent?: number): string | undefined {
  let mark: string | undefined;
  const json = JSON.stringify(
    value,
    function (this: JsonObject, name, converted) {
      // The original, since `converted` has been through any `toJSON`.
      const long = [this[name], converted].find(isLongNumber);
      if (long === undefined) return replacer ? replacer.call(this, name, converted) : converted;
      const digits = long.toString();
      if (!JSON_NUMBER.test(digits)) throw new TypeError('a NumberValue is not spelt as a JSON number');
      mark ??= crypto.randomUUID();
      return mark + digits;
    },
    indent,
  );
  return mark ? json.replace(new RegExp(`"${mark}([^"]+)"`, 'g'), '$1') : json;
}
