import { digest } from '../message/fingerprint.js';
import { isLongNumber, numberText } from '../message/numbers.js';
import { environment } from '../support/settings.js';
import { VARIABLES } from '../support/variables.js';

/** A name has no `#`, so the parts of a key cannot run into each other. */
export const NAME_PATTERN = /^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$/;

type KeyKind = 'consumer' | 'producer' | 'half' | 'lock' | 'rate' | 'attempts' | 'setback' | 'fate' | 'edit' | 'stall';

// Longer keys are hashed, which keeps an item under the 1 KB that one write unit buys.
const LONGEST_READABLE_KEY_BYTES = 256;
// UTF-8 would turn every lone surrogate into the same character.
const LONE_SURROGATE = /\p{Surrogate}/u;

export function recordKey(kind: KeyKind, name: string, key: string): string {
  const readable = Buffer.byteLength(key) <= LONGEST_READABLE_KEY_BYTES && !LONE_SURROGATE.test(key);
  return readable ? `${kind}#${name}#${key}` : `${kind}-sha256#${name}#${digest(JSON.stringify(key))}`;
}

/** A lock's name holds for the whole store, not for one consumer. */
export function lockKey(name: string): string {
  return recordKey('lock', 'store', name);
}

/** Two stores may hold one key and feed one queue. A table's name is unique only within its account and Region. */
export function storeScope(tableName: string, knownAccount = ''): string {
  const account = environment(VARIABLES.account) ?? environment('AWS_ACCOUNT_ID') ?? knownAccount;
  return scopeOf(account, environment('AWS_REGION') ?? '', tableName);
}

export function scopeOf(account: string, region: string, tableName: string): string {
  return `${account}#${region}#${tableName}`;
}

export function outgoingId(scope: string, pk: string, position: number): string {
  return digest(`${scope}#${position}#${pk}`);
}

/** The consumer or producer, whose name stands at the same place in every key. */
export function ownerOf(pk: string): string {
  return pk.split('#')[1] as string;
}

/** The outbox of a step. */
export function stepKey(pk: string, step: string): string {
  return `step#${ownerOf(pk)}#${digest(JSON.stringify([pk, step]))}`;
}

export function pageKey(pk: string): string {
  return `page#${ownerOf(pk)}#${crypto.randomUUID()}`;
}

/** In hexadecimal and 32 digits long, which every API takes for a key or reference. */
export function callKey(scope: string, pk: string, call: string): string {
  return Buffer.from(outgoingId(scope, stepKey(pk, call), -1), 'base64url').toString('hex', 0, 16);
}

export const DUE_INDEX = 'due';

// 5,000 messages a second enter and leave the index: 10,000 writes, at no more than 1,000 a partition.
const SHARDS = 16;

export const OUTBOX_QUEUE = 'outbox';

/** The messages of all consumers that wait for another delivery. Only operators read it. */
export const RETRY_QUEUE = 'retry';

export function halfQueue(producer: string): string {
  return `half#${producer}`;
}

export function parkedShard(producer: string): string {
  return `parked#${producer}`;
}

export function shardOf(queue: string, pk: string): string {
  return `${queue}#${Buffer.from(digest(pk), 'base64url').readUInt8() % SHARDS}`;
}

export function allShards(queue: string): string[] {
  return Array.from({ length: SHARDS }, (_, shard) => `${queue}#${shard}`);
}

/** A key or id as the store holds it: 7, 7n and '7' are one key. A `number` past 2^53 may have been rounded. */
export function keyText(value: unknown): string | undefined {
  if (isLongNumber(value)) return numberText(value);
  return (typeof value === 'string' && value !== '') || Number.isSafeInteger(value) ? String(value) : undefined;
}
