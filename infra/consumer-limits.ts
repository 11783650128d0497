import { Duration } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import {
  DEFAULT_MAX_ATTEMPTS,
  DEFAULT_MAX_WAIT_SECONDS,
  MAX_RECEIVE_COUNT,
  VISIBILITY_PER_TIMEOUT,
} from '../lib/consumer/defaults.js';
import { DEFAULT_TIMEOUT } from './function-defaults.js';
import { checkRange, refuse } from './refusals.js';

export interface LimitProps {
  /**
   * The function's time for one batch.
   * @default Duration.seconds(30)
   */
  readonly timeout?: Duration;
  /**
   * Messages per invocation: up to 10,000, or 10 on FIFO.
   * @default 10
   */
  readonly batchSize?: number;
  /**
   * How long Lambda gathers a batch: up to five minutes. Not on FIFO.
   * @default - none; one second if `batchSize` is over 10
   */
  readonly maxBatchingWindow?: Duration;
  /**
   * Failures that may be the message's own fault, after which it is dead-lettered.
   * @default 8
   */
  readonly maxAttempts?: number;
  /**
   * How long after its first failure a message may wait out an outage or `RetryLater`, up to 14 days.
   * @default Duration.hours(24)
   */
  readonly maxWait?: Duration;
  /**
   * Invocations at once, from 2 to 1,000.
   * @default - as many as Lambda scales to
   */
  readonly maxConcurrency?: number;
}

export interface Limits {
  readonly timeoutSeconds: number;
  readonly batchSize: number;
  readonly windowSeconds: number;
  readonly maxAttempts: number;
  readonly visibilitySeconds: number;
  readonly maxWaitSeconds: number;
}

/** The longest that SQS keeps a message. */
export const LONGEST_RETENTION = Duration.days(14);

export function deriveLimits(scope: Construct, props: LimitProps, fifo: boolean): Limits {
  const { timeout = DEFAULT_TIMEOUT, batchSize = 10, maxAttempts = DEFAULT_MAX_ATTEMPTS, maxConcurrency } = props;
  const timeoutSeconds = timeout.toSeconds();
  const windowSeconds = (props.maxBatchingWindow ?? Duration.seconds(batchSize > 10 ? 1 : 0)).toSeconds();
  checkRange(scope, 'timeout in seconds', timeoutSeconds, 1, 900);
  checkRange(scope, fifo ? 'batchSize on a FIFO queue' : 'batchSize', batchSize, 1, fifo ? 10 : 10_000);
  if (fifo && windowSeconds > 0) {
    refuse(scope, `maxBatchingWindow is ${windowSeconds} s, and a FIFO queue takes none. Remove it.`);
  }
  checkRange(scope, 'maxBatchingWindow in seconds', windowSeconds, batchSize > 10 ? 1 : 0, 300);
  if (maxConcurrency !== undefined) checkRange(scope, 'maxConcurrency', maxConcurrency, 2, 1000);

  checkRange(scope, 'maxAttempts', maxAttempts, 1, MAX_RECEIVE_COUNT);
  const maxWaitSeconds = props.maxWait?.toSeconds() ?? DEFAULT_MAX_WAIT_SECONDS;
  checkRange(scope, 'maxWait in seconds', maxWaitSeconds, 1, LONGEST_RETENTION.toSeconds());
  return {
    timeoutSeconds,
    batchSize,
    windowSeconds,
    maxAttempts,
    visibilitySeconds: VISIBILITY_PER_TIMEOUT * timeoutSeconds + windowSeconds,
    maxWaitSeconds,
  };
}

/** A throttled batch uses up a receive and leaves no trace, just as a crash does. */
export function checkConcurrency(scope: Construct, reserved?: number, maxConcurrency?: number): void {
  if (reserved === undefined || (maxConcurrency !== undefined && reserved >= maxConcurrency)) return;
  const fix = reserved < 2 ? 'Reserve at least 2 and set maxConcurrency' : `Set maxConcurrency to ${reserved} or less`;
  refuse(
    scope,
    `reservedConcurrentExecutions is ${reserved} and maxConcurrency is ${maxConcurrency ?? 'not set'}, so throttled ` +
      `batches would use up receives and be taken for crashes. ${fix}, or remove the reservation.`,
  );
}
