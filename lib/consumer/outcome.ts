import type { Reason } from '../message/dead-letter.js';
import { errorText, OnceError, PermanentError, RetryLater } from '../support/errors.js';
import { jitteredBackoff } from '../support/time.js';
import type { ConsumerSettings } from './settings.js';

/** How one delivery of a message went. */
export type Result =
  | { readonly kind: 'committed' | 'duplicate' | 'ignored' }
  | { readonly kind: 'failed'; readonly error: Error }
  /** The deadline came before its turn. */
  | { readonly kind: 'not-started'; readonly error: Error }
  | { readonly kind: 'held-back'; readonly delaySeconds: number };

export interface Facts {
  readonly result: Result;
  readonly attempt: number;
  /** Why the DLQ did not take it, if that has been tried. */
  readonly deadLetterError?: Error;
  /** From 0 to 1. It spreads the retries. */
  readonly jitter: number;
}

export type Outcome =
  | { readonly kind: 'committed' | 'duplicate' | 'ignored' }
  | { readonly kind: 'dead-lettered'; readonly reason: Reason; readonly error: Error }
  | { readonly kind: 'retried'; readonly reason: string; readonly error?: Error; readonly delaySeconds: number };

type Rules = Pick<ConsumerSettings, 'maxAttempts' | 'backoff'>;

/** The table of outcomes in docs/consumer.md, row by row. The first that fits decides. */
export function decide({ result, attempt, deadLetterError, jitter }: Facts, rules: Rules): Outcome {
  if (result.kind === 'held-back') return { kind: 'retried', reason: 'HeldBack', delaySeconds: result.delaySeconds };
  if (!('error' in result)) return { kind: result.kind };

  const { error } = result;
  const backoff = Math.ceil(jitteredBackoff(attempt, rules.backoff.baseSeconds, rules.backoff.maxSeconds, jitter));
  const retry = (delaySeconds: number): Outcome => ({ kind: 'retried', reason: error.name, error, delaySeconds });
  const deadLetter = (reason: Reason): Outcome => {
    if (!deadLetterError) return { kind: 'dead-lettered', reason, error };
    const text = `${errorText(deadLetterError)} It was bound for the DLQ as ${reason}, after ${errorText(error)}`;
    return {
      kind: 'retried',
      reason: 'DeadLetterFailed',
      error: new OnceError('SendFailed', text),
      delaySeconds: backoff,
    };
  };

  if (error instanceof PermanentError) return deadLetter('PermanentError');
  if (error instanceof OnceError && error.permanent) return deadLetter(error.name as Reason);
  if (result.kind === 'failed' && attempt >= rules.maxAttempts) return deadLetter('AttemptsExhausted');
  if (error instanceof RetryLater) return retry(Math.ceil(error.seconds));
  return retry(backoff);
}
