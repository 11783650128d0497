import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { OnceError } from '../support/errors.js';
import { type CommittedItem, encodeItem, type HalfItem, type Item, messagesOf } from './items.js';

export const MAX_ITEM_BYTES = 400 * 1024;
// What an outbox may gain after its commit: a count of tries and an error's text.
const HEADROOM_BYTES = 1024;

/** An item's size as DynamoDB counts it. */
export function itemBytes(item: Item): number {
  return sum(Object.entries(item), ([name, value]) => Buffer.byteLength(name) + valueBytes(value));
}

/** Encodes an item, or refuses one whose outgoing messages do not fit. */
export function encodeWithinLimit(stored: CommittedItem | HalfItem): Item {
  const item = encodeItem(stored);
  const excess = itemBytes(item) + HEADROOM_BYTES - MAX_ITEM_BYTES;
  if (excess <= 0 || stored.kind === 'dedup') return item;
  const names = new Set(messagesOf(stored).map(({ destinationName }) => destinationName));
  throw new OnceError(
    'InvalidTransaction',
    `The outgoing messages (to ${[...names].join(', ')}) are ${excess} bytes too large for the 400 KB item that they share. Send a reference to the data instead.`,
  );
}

function valueBytes(value: AttributeValue): number {
  if (value.S !== undefined) return Buffer.byteLength(value.S);
  if (value.N !== undefined) return numberBytes(value.N);
  if (value.B) return value.B.byteLength;
  if (value.M) return 3 + Object.keys(value.M).length + itemBytes(value.M);
  if (value.L) return 3 + sum(value.L, (element) => 1 + valueBytes(element));
  if (value.SS) return sum(value.SS, (text) => Buffer.byteLength(text));
  if (value.NS) return sum(value.NS, numberBytes);
  if (value.BS) return sum(value.BS, (bytes) => bytes.byteLength);
  return 1;
}

function numberBytes(text: string): number {
  const significant = text.replace(/e.*|\D/gi, '').replace(/^0+|0+$/g, '');
  return 1 + Math.ceil(significant.length / 2);
}

function sum<T>(items: readonly T[], sizeOf: (item: T) => number): number {
  return items.reduce((total, item) => total + sizeOf(item), 0);
}
