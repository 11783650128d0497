import { expiry, type Fate, type FateItem } from './items.js';
import { recordKey } from './keys.js';
import type { Store } from './store.js';

// A message gets a new id from SQS on each trip between its queue and the DLQ. The fate under one id names the next,
// so the fates of a message form a chain. Each link is one write, and a message that never failed has none.

/** SQS's ids are unique, so whoever knows the store needs no consumer's name. */
export function fateKey(messageId: string): string {
  return recordKey('fate', 'store', messageId);
}

export function editKey(name: string): string {
  return recordKey('edit', 'store', name);
}

export function fateItem(messageId: string, fate: Fate, retentionSeconds: number): FateItem {
  return { kind: 'fate', pk: fateKey(messageId), at: Date.now(), expiresAt: expiry(retentionSeconds), ...fate };
}

/** For the consumer. SQS may deliver a message again after its end, so the first fate stands, unless a commit follows. */
export async function saveFate(store: Store, item: FateItem): Promise<void> {
  await store.put(item, item.state === 'committed' ? {} : { condition: 'attribute_not_exists(#pk)' });
}
