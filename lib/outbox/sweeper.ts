import pLimit from 'p-limit';
import { claim, duePages } from '../store/due.js';
import { allShards, OUTBOX_QUEUE } from '../store/keys.js';
import type { StoredRecord } from '../store/records.js';
import { Store } from '../store/store.js';
import { defaultDynamodb, MAX_REQUESTS } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { errorFields, log } from '../support/logger.js';
import { emitMetrics } from '../support/metrics.js';
import { environment, invalidSetting } from '../support/settings.js';
import { type TimeLimited, untilDeadline } from '../support/time.js';
import { dispatch, type Outbox } from './dispatch.js';

export interface SweepResult {
  /** Records whose last message went out. */
  sent: number;
  failed: number;
  oldestUnsentSeconds: number;
}

const FIRST_BACKOFF_MS = 60_000;
// Short enough that the oldest-unsent alarm sees a stuck record in each of its periods.
const LONGEST_BACKOFF_MS = 600_000;

/** The scheduled Lambda handler that sends what is overdue in the store named by `ONCE_TABLE`. */
export async function sweeperHandler(_event: unknown, context: TimeLimited): Promise<SweepResult> {
  const tableName = environment('ONCE_TABLE');
  if (!tableName) throw invalidSetting('Set the ONCE_TABLE environment variable to the name of the message store.');
  return sweep({ store: new Store(defaultDynamodb(), tableName), clients: {} }, context);
}

export async function sweep(outbox: Outbox, context: TimeLimited): Promise<SweepResult> {
  const { store, logger } = outbox;
  const result: SweepResult = { sent: 0, failed: 0, oldestUnsentSeconds: 0 };
  let storeError: Error | undefined;

  function noteStoreError(error: unknown): false {
    storeError = toError(error);
    result.failed++;
    log(logger, 'error', { message: 'The sweeper could not take a record', ...errorFields(storeError) });
    return false;
  }

  async function sweepPage(due: readonly StoredRecord[]): Promise<void> {
    const claims = await pLimit(MAX_REQUESTS).map(due, (record) => {
      result.oldestUnsentSeconds = Math.max(
        result.oldestUnsentSeconds,
        Math.round((Date.now() - record.createdAt) / 1000),
      );
      const backoff = Math.min(FIRST_BACKOFF_MS * 2 ** (record.tries ?? 0), LONGEST_BACKOFF_MS);
      return claim(store, record, backoff).catch(noteStoreError);
    });
    const claimed = due.filter((_, index) => claims[index]);
    const failures = await dispatch(outbox, claimed);
    result.sent += claimed.length - failures.size;
    result.failed += failures.size;
  }

  await untilDeadline(context, async (stop) => {
    for await (const page of duePages(store, allShards(OUTBOX_QUEUE), noteStoreError)) {
      if (stop.passed) return;
      await sweepPage(page);
    }
  });
  emitMetrics(
    { Store: store.tableName },
    { Sent: result.sent, SendFailures: result.failed, OldestUnsentSeconds: result.oldestUnsentSeconds },
  );
  // Only now, so that one bad record stops no other, and still rings the alarm on errors.
  if (storeError) throw storeError;
  return result;
}
