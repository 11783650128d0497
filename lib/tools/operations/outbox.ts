import { dispatch, type Outbox } from '../../outbox/dispatch.js';
import { MAX_KEYS_PER_READ } from '../../store/store.js';
import { chunks } from '../../support/lists.js';
import { census } from './census.js';
import { type OnUnreadable, readDue, toPending } from './pending.js';

// `dispatch` holds back a timer whose time has not come, and sends a FIFO group's backlog in its order.

/** Hears of an item that could not be read or sent. The others go on. */
export interface RetryListener {
  readonly signal?: AbortSignal;
  readonly onUnreadable: OnUnreadable;
  onFailure(pk: string, error: Error): void;
  onProgress(sent: number, unsent: number): void;
}

/** `scheduled`: all that it holds are timers. `gone`: no store has anything left to send under that key. */
export async function retryItem(outboxes: readonly Outbox[], pk: string): Promise<'sent' | 'scheduled' | 'gone'> {
  const found = await Promise.all(
    outboxes.map(async (outbox) => {
      const item = await outbox.store.read(pk);
      if (item?.kind !== 'outbox') return 'gone';
      if (toPending(outbox.store, item).every(({ state }) => state === 'scheduled')) return 'scheduled';
      const failure = (await dispatch(outbox, [item])).get(pk);
      if (failure) throw failure;
      return 'sent';
    }),
  );
  return (['sent', 'scheduled'] as const).find((outcome) => found.includes(outcome)) ?? 'gone';
}

/** Goes from the oldest on. Resolves to the number of records that had unsent messages and now have none. */
export async function retryAll(outboxes: readonly Outbox[], listener: RetryListener): Promise<number> {
  let [sent, total] = [0, 0];
  for (const outbox of outboxes) {
    const unsent = (await census(outbox.store, listener.onUnreadable)).filter(({ state }) => state === 'unsent');
    total += unsent.length;
    for (const pks of chunks(
      unsent.map(({ pk }) => pk),
      MAX_KEYS_PER_READ,
    )) {
      listener.signal?.throwIfAborted();
      const items = (await readDue(outbox.store, pks, listener.onUnreadable)).filter((item) => item.kind === 'outbox');
      const failures = await dispatch(outbox, items);
      for (const [pk, error] of failures) listener.onFailure(pk, error);
      // One that is gone by now went with the backlog of an earlier one, or with the sweeper.
      sent += pks.length - failures.size;
      listener.onProgress(sent, total);
    }
  }
  return sent;
}
