import { workOnDue } from '../store/due.js';
import type { OutboxItem } from '../store/items.js';
import { OUTBOX_QUEUE } from '../store/keys.js';
import { MAX_KEYS_PER_READ, Store } from '../store/store.js';
import { defaultDynamodb } from '../support/clients.js';
import { errorFields, log } from '../support/logger.js';
import { emitMetrics } from '../support/metrics.js';
import { environment, invalidSetting } from '../support/settings.js';
import type { TimeLimited } from '../support/time.js';
import { VARIABLES } from '../support/variables.js';
import { dispatch, type Outbox } from './dispatch.js';

export interface SweepResult {
  /** Outboxes whose last message went out. */
  sent: number;
  failed: number;
  oldestUnsentSeconds: number;
}

const FIRST_BACKOFF_MS = 60_000;
// Short enough that the oldest-unsent alarm sees a stuck outbox in each of its periods.
const LONGEST_BACKOFF_MS = 600_000;

/** The scheduled Lambda handler that sends what is overdue in the store named by `ONCE_TABLE`. */
export async function sweeperHandler(_event: unknown, context: TimeLimited): Promise<SweepResult> {
  const tableName = environment(VARIABLES.tableName);
  if (!tableName)
    throw invalidSetting(`Set the ${VARIABLES.tableName} environment variable to the name of the message store.`);
  return sweep({ store: new Store(defaultDynamodb(), tableName), clients: {} }, context);
}

export async function sweep(outbox: Outbox, context: TimeLimited): Promise<SweepResult> {
  const { store, logger } = outbox;
  const result: SweepResult = { sent: 0, failed: 0, oldestUnsentSeconds: 0 };
  const lastError = await workOnDue<OutboxItem>(store, context, {
    queue: OUTBOX_QUEUE,
    groupSize: MAX_KEYS_PER_READ,
    concurrency: 1,
    nextTurnInMs: ({ sweeps = 0 }) => Math.min(FIRST_BACKOFF_MS * 2 ** sweeps, LONGEST_BACKOFF_MS),
    async act(claimed, due) {
      const ages = due.map(({ createdAt }) => Math.round((Date.now() - createdAt) / 1000));
      result.oldestUnsentSeconds = Math.max(result.oldestUnsentSeconds, ...ages);
      const failures = await dispatch(outbox, claimed);
      result.sent += claimed.length - failures.size;
      result.failed += failures.size;
    },
    onError(error) {
      result.failed++;
      log(logger, 'error', { message: 'The sweeper could not take a record', ...errorFields(error) });
    },
  });
  emitMetrics(
    { Store: store.tableName },
    { Sent: result.sent, SendFailures: result.failed, OldestUnsentSeconds: result.oldestUnsentSeconds },
  );
  if (lastError) throw lastError;
  return result;
}
