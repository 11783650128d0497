import { isObject, parseIfJson } from '../../message/json.js';
import { isLongNumber, numberText } from '../../message/numbers.js';
import { ServiceError } from './errors.js';
import type { Wire } from './types.js';

export function parseJsonObject(text: string): Wire | undefined {
  const value = parseIfJson(text);
  return isObject(value) ? value : undefined;
}

/** Only exact values are matched, so any other operator is refused rather than left to match nothing. */
export function parsePattern(text: string): Wire {
  const pattern = parseJsonObject(text);
  if (!pattern) throw refusal('it must be a JSON object');
  checkFields(pattern);
  return pattern;
}

function checkFields(pattern: Wire): void {
  if (Object.keys(pattern).length === 0) throw refusal('empty objects are not allowed');
  for (const [field, rule] of Object.entries(pattern)) {
    if (isObject(rule)) {
      checkFields(rule);
      continue;
    }
    if (!Array.isArray(rule) || rule.length === 0) throw refusal(`"${field}" must be an object or a non-empty array`);
    const operator = field === '$or' ? field : rule.filter(isObject).flatMap(Object.keys)[0];
    if (operator) throw refusal(`local EventBridge matches exact values only, and does not implement "${operator}"`);
  }
}

export function matches(pattern: Wire, value: unknown): boolean {
  if (Array.isArray(value)) return value.some((element) => matches(pattern, element));
  if (Array.isArray(pattern)) return pattern.some((wanted) => equals(wanted, value));
  return isObject(value) && Object.entries(pattern).every(([field, rule]) => matches(rule, value[field]));
}

function equals(left: unknown, right: unknown): boolean {
  return isLongNumber(left) && isLongNumber(right) ? numberText(left) === numberText(right) : left === right;
}

function refusal(reason: string): ServiceError {
  return new ServiceError('InvalidEventPatternException', `Event pattern is not valid: ${reason}.`);
}
