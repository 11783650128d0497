import { dispatch, type Outbox } from '../../outbox/dispatch.js';
import { dueItemPages } from './pending.js';

/** Hears of an item that could not be read or sent. The others go on. */
export interface RetryListener {
  onUnreadable(error: Error): void;
  onFailure(pk: string, error: Error): void;
  onProgress(sent: number): void;
}

/** Resolves to false if no store has anything left to send under that key. */
export async function retryItem(outboxes: readonly Outbox[], pk: string): Promise<boolean> {
  const found = await Promise.all(
    outboxes.map(async (outbox) => {
      const item = await outbox.store.read(pk);
      if (item?.kind !== 'outbox') return false;
      const failure = (await dispatch(outbox, [item])).get(pk);
      if (failure) throw failure;
      return true;
    }),
  );
  return found.includes(true);
}

/** Resolves to the number of items whose messages were all sent. */
export async function retryAll(outboxes: readonly Outbox[], listener: RetryListener): Promise<number> {
  let sent = 0;
  for (const outbox of outboxes) {
    for await (const items of dueItemPages(outbox.store, listener.onUnreadable)) {
      const unsent = items.filter((item) => item.kind === 'outbox').sort((a, b) => a.createdAt - b.createdAt);
      const failures = await dispatch(outbox, unsent);
      for (const [pk, error] of failures) listener.onFailure(pk, error);
      sent += unsent.length - failures.size;
      listener.onProgress(sent);
    }
  }
  return sent;
}
