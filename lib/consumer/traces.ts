import type { Trace } from '../store/attempts.js';
import { clip, errorText, RetryLater } from '../support/errors.js';
import type { History } from './history.js';
import { counts, type Facts, isFailure, type Setback } from './outcome.js';
import type { Label } from './read.js';

// What a delivery leaves in the store for the next one. `history.ts` reads it back.

/** For a message that is about to run alone. If the next delivery still finds this, it crashed the process. */
export function startTrace(history: History, label: Label | undefined = history.label): Trace {
  return { ...carried(history), running: true, label: label && { ...label, key: label.key && clip(label.key, 256) } };
}

/** For a message that will be retried. `failingSince` names the consumer's present run of failures. */
export function retryTrace(facts: Facts & { readonly result: Setback }, failingSince: number | undefined): Trace {
  const { result, history, now, inOutage } = facts;
  const { error } = result;
  if (result.kind !== 'failed' && result.kind !== 'timed-out') {
    // It has not been tried, and what cut it off earlier has had its chance to show itself.
    return { ...carried(history), timeouts: 0, uncounted: history.uncounted + Number(result.kind === 'unfinished') };
  }
  const counted = counts(facts);
  const timedOut = result.kind === 'timed-out';
  const isPostponed = error instanceof RetryLater;
  return {
    ...carried(history),
    runs: history.runs + 1,
    failures: history.failures + Number(counted),
    uncounted: counted || isPostponed ? 0 : history.uncounted + 1,
    timeouts: timedOut && !inOutage ? history.timeouts + 1 : 0,
    crashes: history.crashes + Number(timedOut && counted),
    firstFailedAt: history.firstFailedAt ?? now,
    failingSince: isFailure(result) ? (failingSince ?? now) : history.failingSince,
    notBefore: isPostponed ? Math.min(Math.round(now + error.seconds * 1000), Number.MAX_SAFE_INTEGER) : undefined,
    lastError: clip(errorText(error), 300),
  };
}

function carried({
  sentAt: _sentAt,
  attempt: _attempt,
  lost: _lost,
  unreadable: _unreadable,
  ...trace
}: History): Trace {
  return trace;
}
