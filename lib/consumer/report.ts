import { channel } from 'node:diagnostics_channel';
import { clip, errorText } from '../support/errors.js';
import { errorFields, log } from '../support/logger.js';
import { emitMetrics } from '../support/metrics.js';
import { sentAtOf } from './message.js';
import type { Outcome } from './outcome.js';
import type { ConsumerSettings } from './settings.js';
import type { Settled } from './types.js';

export const OUTCOME_CHANNEL = 'sqs-once:outcome';

/** What became of one delivery, as published on the diagnostics channel. */
export interface MessageOutcome {
  readonly consumer: string;
  readonly messageId: string;
  readonly key?: string;
  readonly type?: string;
  readonly attempt: number;
  readonly outcome: 'committed' | 'duplicate' | 'ignored' | 'retried' | 'dead-lettered';
  readonly reason?: string;
  readonly error?: string;
  readonly delaySeconds?: number;
}

type Reported = Pick<MessageOutcome, 'reason' | 'delaySeconds'> &
  Pick<Outcome, 'kind'> & { readonly error?: Error; readonly limit?: string };

const outcomes = channel(OUTCOME_CHANNEL);
const MAX_METRIC_VALUES = 100;

export function reportBatch(
  settings: ConsumerSettings,
  requestId: string,
  batch: readonly Settled[],
  conflicts: number,
): void {
  const { consumer, logger } = settings;
  for (const { record, label, attempt, outcome: decided } of batch) {
    const { kind: outcome, reason, error, delaySeconds, limit }: Reported = decided;
    const { key, type } = label;
    const fields = { consumer, messageId: record.messageId, key, type, attempt, outcome, reason, delaySeconds };
    // The retry ahead of it has the error, and its line in the log.
    const isQuiet = !error || reason === 'HeldBack';
    outcomes.publish({ error: isQuiet ? undefined : errorText(error), ...fields } satisfies MessageOutcome);
    if (isQuiet) continue;
    const [level, message] =
      outcome === 'retried'
        ? (['warn', 'Message will be retried'] as const)
        : (['error', 'Message dead-lettered'] as const);
    log(logger, level, { message, ...fields, limit, key: key && clip(key, 256), ...errorFields(error), requestId });
  }

  const having = (wanted: Outcome['kind']): Settled[] => batch.filter(({ outcome }) => outcome.kind === wanted);
  const committed = having('committed');
  const stride = Math.ceil(committed.length / MAX_METRIC_VALUES);
  const Latency = committed
    .filter((_, at) => at % stride === 0)
    .map(({ record, settledAt }) => Math.max(0, settledAt - sentAtOf(record)));
  emitMetrics(
    { Consumer: consumer, Store: settings.store.tableName },
    {
      Committed: committed.length,
      Duplicate: having('duplicate').length,
      Retried: having('retried').length,
      DeadLettered: having('dead-lettered').length,
      Ignored: having('ignored').length,
      Conflicts: conflicts,
      ...(Latency.length > 0 && { Latency }),
    },
  );
}
