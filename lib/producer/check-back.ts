import pLimit from 'p-limit';
import { claim, countShard, duePages } from '../store/due.js';
import { type HalfRecord, parkHalf } from '../store/half.js';
import { allShards, halfQueue, parkedShard } from '../store/keys.js';
import { toError } from '../support/errors.js';
import { errorFields, log } from '../support/logger.js';
import { emitMetrics } from '../support/metrics.js';
import { type TimeLimited, untilDeadline } from '../support/time.js';
import { decide, isContradiction, report } from './decide.js';
import { ask, type TransactionListener } from './listener.js';
import {
  type CheckBackLimits,
  checkBackLimits,
  checkListener,
  type ProducerOptions,
  type ProducerSettings,
  producerSettings,
} from './settings.js';

export interface CheckBackOptions<Body = unknown> extends ProducerOptions, CheckBackLimits {
  readonly listener: Pick<TransactionListener<Body>, 'check'>;
}

export interface CheckBackResult {
  checked: number;
  /** Checks that threw, timed out or contradicted a commit. */
  failed: number;
  /** How many of this producer's half messages wait for an operator. */
  parked: number;
}

const LONGEST_BACKOFF_MS = 900_000;

/** Makes the scheduled Lambda handler that asks `listener.check` about undecided half messages. */
export function checkBackHandler<Body>(
  options: CheckBackOptions<Body>,
): (event: unknown, context: TimeLimited) => Promise<CheckBackResult> {
  const resolveSettings = producerSettings(options);
  const { maxChecks, checkConcurrency, checksPerRun } = checkBackLimits(options);
  checkListener(options.listener, 'check');

  async function check(settings: ProducerSettings, record: HalfRecord, result: CheckBackResult): Promise<void> {
    const { store, name, firstCheckMs, callbackTimeoutMs } = settings;
    const checks = (record.tries ?? 0) + 1;
    const backoff = Math.max(firstCheckMs, Math.min(firstCheckMs * 2 ** (checks - 1), LONGEST_BACKOFF_MS));
    if (!(await claim(store, record, backoff))) return;
    result.checked++;
    const answer = await ask<Body>(record, callbackTimeoutMs, (message) => options.listener.check(message));
    if (answer.error) {
      result.failed++;
      report(settings, record, 'warn', '`check` gave no decision', answer.error);
    }
    if (answer.decision !== 'unknown') {
      const { error } = await decide(settings, record, answer.decision);
      if (error && !isContradiction(error)) throw error;
      if (error) result.failed++;
    } else if (checks >= maxChecks && (await parkHalf(store, record, name))) {
      result.parked++;
      report(settings, record, 'error', `Parked after ${checks} checks. Resolve it with \`sqs-once half\``);
    }
  }

  return async (_event, context) => {
    const settings = resolveSettings();
    const { store, name, logger } = settings;
    const result: CheckBackResult = { checked: 0, failed: 0, parked: 0 };
    let storeError: Error | undefined;
    const noteStoreError = (error: unknown): void => {
      storeError = toError(error);
      log(logger, 'error', {
        message: 'The checker could not use a record',
        producer: name,
        ...errorFields(storeError),
      });
    };

    // Before the checks, so that a run that they use up still reports it.
    result.parked = await countShard(store, parkedShard(name));
    await untilDeadline(context, async (stop) => {
      let admitted = 0;
      for await (const page of duePages(store, allShards(halfQueue(name)), noteStoreError)) {
        const oldestFirst = (page as HalfRecord[]).toSorted((a, b) => Number(a.dueAt) - Number(b.dueAt));
        const records = oldestFirst.slice(0, checksPerRun - admitted);
        admitted += records.length;
        await pLimit(checkConcurrency).map(records, (record) =>
          stop.passed ? undefined : check(settings, record, result).catch(noteStoreError),
        );
        if (stop.passed || admitted === checksPerRun) return;
      }
    });
    emitMetrics(
      { Producer: name, Store: store.tableName },
      { Checked: result.checked, CheckFailures: result.failed, Parked: result.parked },
    );
    if (storeError) throw storeError;
    return result;
  };
}
