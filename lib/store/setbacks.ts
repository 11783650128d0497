import { expiry, type SetbackItem } from './items.js';
import { recordKey } from './keys.js';
import type { Store } from './store.js';

/** By the message's key or, if it has none, by its transport id. */
export function setbackKey(consumer: string, key: string): string {
  return recordKey('setback', consumer, key);
}

/** Only `status` reads it. The last one under a key stands. */
export async function saveSetback(
  store: Store,
  pk: string,
  retentionSeconds: number,
  setback: Omit<SetbackItem, 'kind' | 'pk' | 'expiresAt' | 'at'>,
): Promise<void> {
  const at = Date.now();
  await store.put(
    { kind: 'setback', pk, at, expiresAt: expiry(retentionSeconds), ...setback },
    { condition: 'attribute_not_exists(#pk) OR #at <= :at', values: { ':at': at } },
  );
}
