import { clip, errorText } from '../support/errors.js';
import { expiry, type OutboxItem, type OutgoingMessage } from './items.js';
import type { Store } from './store.js';

// A rival sender may have finished the item, and it must not come back to life.
const STILL_UNSENT = 'attribute_exists(#outbox)';

/** Only now does the item get its expiry. */
export async function markSent(store: Store, item: OutboxItem): Promise<void> {
  await store.update(item.pk, {
    update: 'SET #expiresAt = :expiresAt REMOVE #outbox, #dueShard, #dueAt, #tries, #lastError',
    condition: STILL_UNSENT,
    values: { ':expiresAt': expiry(item.retentionSeconds) },
  });
}

export async function keepUnsent(
  store: Store,
  pk: string,
  unsent: readonly OutgoingMessage[],
  error: Error,
): Promise<void> {
  await store.update(pk, {
    update: 'SET #outbox = :unsent, #lastError = :error',
    condition: STILL_UNSENT,
    values: { ':unsent': unsent, ':error': clip(errorText(error), 300) },
  });
}
