import { ServiceError } from './errors.js';
import type { Wire } from './types.js';

export function parseJsonObject(text: string): Wire | undefined {
  try {
    const value = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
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
  if (Array.isArray(pattern)) return pattern.includes(value);
  return isObject(value) && Object.entries(pattern).every(([field, rule]) => matches(rule, value[field]));
}

function isObject(value: unknown): value is Wire {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function refusal(reason: string): ServiceError {
  return new ServiceError('InvalidEventPatternException', `Event pattern is not valid: ${reason}.`);
}
