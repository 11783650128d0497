import { clip, errorText } from '../support/errors.js';
import { expiry, type OutgoingMessage, type StoredRecord } from './records.js';
import type { Store } from './store.js';

// A rival sender may have finished the record, and it must not come back to life.
const STILL_UNSENT = 'attribute_exists(#outbox)';

/** Only now does the record get its expiry. */
export async function markSent(store: Store, record: StoredRecord): Promise<void> {
  await store.update(record.pk, {
    update: 'SET #expiresAt = :expiresAt REMOVE #outbox, #dueShard, #dueAt, #tries, #lastError',
    condition: STILL_UNSENT,
    values: { ':expiresAt': expiry(record.retentionSeconds) },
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
