import { FAILURE_VERSION, type Failure } from '../../message/dead-letter.js';
import { isObject, type JsonObject, parseIfJson } from '../../message/json.js';

const TEXT_FIELDS = ['reason', 'errorName', 'errorMessage', 'consumer', 'sourceQueue', 'requestId'];
// `Date.parse` alone would guess at 01/02/2030.
const ISO_TIME = /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:?\d\d)$/;

/**
 * Anyone who may send to the queue can write `once.failure`. What has the wrong shape is no failure of ours,
 * and what has the right shape is still only a claim.
 */
export function readFailure(text: string | undefined): Failure | 'newer-format' | undefined {
  const json = parseIfJson(text);
  if (!isObject(json)) return undefined;
  if (typeof json.v === 'number' && json.v > FAILURE_VERSION) return 'newer-format';
  return isFailure(json) ? (json as unknown as Failure) : undefined;
}

function isFailure(json: JsonObject): boolean {
  const { store } = json;
  return (
    json.v === FAILURE_VERSION &&
    TEXT_FIELDS.every((field) => typeof json[field] === 'string') &&
    Number.isInteger(json.attempts) &&
    isTime(json.firstSentAt) &&
    isTime(json.failedAt) &&
    isObject(store) &&
    typeof store.tableName === 'string' &&
    Number.isInteger(store.retentionSeconds) &&
    [json.key, store.pk, store.fingerprint].every(isOptionalText)
  );
}

export function isTime(value: unknown): value is string {
  return typeof value === 'string' && ISO_TIME.test(value) && !Number.isNaN(Date.parse(value));
}

export function isOptionalText(value: unknown): value is string | undefined {
  return value === undefined || typeof value === 'string';
}
