import { Duration } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import {
  DEFAULT_MAX_ATTEMPTS,
  receivesPerAttempt,
  SPARE_RECEIVES,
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
   * Failures after which a message is dead-lettered.
   * @default 8
   */
  readonly maxAttempts?: number;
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
  /** The receives that a message may need before the handler itself dead-letters it. */
  readonly attemptReceives: number;
  readonly maxReceiveCount: number;
}

const MOST_RECEIVES = 1000;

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

  const perAttempt = receivesPerAttempt(fifo, batchSize);
  checkRange(scope, 'maxAttempts', maxAttempts, 1, Math.floor((MOST_RECEIVES - SPARE_RECEIVES) / perAttempt));
  const attemptReceives = perAttempt * maxAttempts;
  return {
    timeoutSeconds,
    batchSize,
    windowSeconds,
    maxAttempts,
    visibilitySeconds: VISIBILITY_PER_TIMEOUT * timeoutSeconds + windowSeconds,
    attemptReceives,
    maxReceiveCount: attemptReceives + SPARE_RECEIVES,
  };
}

/** A throttled batch uses up a receive, so healthy messages would reach the DLQ without being handled. */
export function checkConcurrency(scope: Construct, reserved?: number, maxConcurrency?: number): void {
  if (reserved === undefined || (maxConcurrency !== undefined && reserved >= maxConcurrency)) return;
  const fix = reserved < 2 ? 'Reserve at least 2 and set maxConcurrency' : `Set maxConcurrency to ${reserved} or less`;
  refuse(
    scope,
    `reservedConcurrentExecutions is ${reserved} and maxConcurrency is ${maxConcurrency ?? 'not set'}, so throttled ` +
      `messages would reach the DLQ unhandled. ${fix}, or remove the reservation.`,
  );
}
