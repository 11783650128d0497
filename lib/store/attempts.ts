import { type AttemptsItem, expiry, FORMAT_VERSION } from './items.js';
import { recordKey } from './keys.js';
import type { Store } from './store.js';

// No queue keeps a message longer.
const LIFE_SECONDS = 14 * 86_400;

/** By SQS's id, not the message's key, so that a redriven message starts afresh. */
export function attemptsKey(consumer: string, messageId: string): string {
  return recordKey('attempts', consumer, messageId);
}

/**
 * Counts one failed attempt of a FIFO message and resolves to the total. `receiveCount` keeps a request that
 * the SDK repeats from counting twice.
 */
export async function countFailure(store: Store, pk: string, receiveCount: number): Promise<number> {
  const written = await store.update(pk, {
    update: 'SET #v = :v, #expiresAt = :expiresAt, #receiveCount = :receiveCount ADD #tries :one',
    condition: 'attribute_not_exists(#pk) OR (#v = :v AND #receiveCount < :receiveCount)',
    values: { ':v': FORMAT_VERSION, ':expiresAt': expiry(LIFE_SECONDS), ':receiveCount': receiveCount, ':one': 1 },
  });
  return written ? Number(written.tries?.N) : ((await store.read<AttemptsItem>(pk))?.failures ?? 1);
}
