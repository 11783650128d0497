import type { Limit, Reason } from '../../message/dead-letter.js';
import type { Stall, Tries } from '../../store/items.js';
import { clip, errorText, isPermanent, OnceError, PermanentError, RetryLater } from '../../support/errors.js';
import { jitteredBackoff } from '../../support/time.js';
import { type Fault, faultOf } from './fault.js';
import { type History, lastChanceAt } from './history.js';
import type { Rules } from './rules.js';

/** How one delivery of a message went. */
export type Result = Success | Miss;

export interface Success {
  readonly kind: 'committed' | 'duplicate' | 'ignored';
}

export type Miss = { readonly error: Error } & (
  | { readonly kind: 'failed' }
  /** The deadline cut its handler off. `timeAlone` is the share of the invocation's time that it had to itself. */
  | { readonly kind: 'timed-out'; readonly timeAlone: number }
  /** It was not run again, having crashed the process too often. */
  | { readonly kind: 'crashed' }
  /** It was not run again, since an operator has given it up. */
  | { readonly kind: 'given-up' }
  /** Time ran out before it began, or before its commit had an answer. */
  | { readonly kind: 'unfinished' }
  /** It was not run: its time has not come, it was put off, or it stands behind a retry in its FIFO group. */
  | { readonly kind: 'waiting' | 'held-back'; readonly seconds: number }
);

/** What becomes of a message. */
export type Outcome = Success | Retry | DeadLetter;

export interface Retry {
  readonly kind: 'retried';
  readonly reason: string;
  readonly error: Error;
  readonly delaySeconds: number;
}

export interface DeadLetter {
  readonly kind: 'dead-lettered';
  readonly reason: Reason;
  readonly error: Error;
  readonly limit?: Limit;
}

export interface Circumstances {
  readonly now: number;
  /** From 0 to 1. It spreads the retries. */
  readonly jitter: number;
  /** Whether the message's type is in an outage. */
  readonly inOutage?: boolean;
  /** Its FIFO group's last stall, where `needsStall` asked for that and the store answered. */
  readonly stall?: Stall;
}

export interface Conclusion {
  readonly outcome: Retry | DeadLetter;
  /** For the next delivery, if there is one. */
  readonly tries: Tries;
  /** What takes the place of a dead letter that could not be sent. */
  keepQueued(sendError: Error): Retry;
}

// SQS counts its 12 hours from the receive, which we cannot see, and refuses a request for more than is left.
// A batching window takes up to 300 s of them, and the invocation up to 900.
const LONGEST_DELAY_SECONDS = 43_200 - 300 - 900;
// While the queue's retention is unknown, a longer delay might outlast it, and the message would be lost.
const LONGEST_BLIND_DELAY_SECONDS = 900;
// After this many receives, short delays are stretched so that the rest last as long as the message may wait.
const PLENTY_OF_RECEIVES = 100;
// SQS gives out up to this many of a FIFO group at once, and counts a receive for each, held back or not.
const RECEIVED_TOGETHER = 10;

/** The outcome of a delivery that did not succeed, and the history that it leaves. */
export function conclude(history: History, miss: Miss, rules: Rules, circumstances: Circumstances): Conclusion {
  const { now, jitter, inOutage } = circumstances;
  const { error } = miss;
  const counts = !history.unreadable && !history.repeated && usesAnAttempt(miss, inOutage);
  const tries = nextTries(history, miss, counts, circumstances);
  const round = 1 + Math.max(history.tries.failures + (counts ? 0 : history.tries.uncounted), history.lost);
  const backoff = jitteredBackoff(round, rules.backoff.baseSeconds, rules.backoff.maxSeconds, jitter);

  const limit = isPermanent(error) ? undefined : limitReached(history, miss, tries, counts, rules, now);
  const reason = reasonOf(miss, tries, limit);
  const wanted = 'seconds' in miss ? miss.seconds : (secondsAskedFor(error) ?? backoff);
  // What is held back gets the very delay of the retry ahead of it, so that the group comes back whole.
  const delaySeconds = miss.kind === 'held-back' ? wanted : fitToQueue(wanted, history, tries, error, rules, now);
  return {
    outcome: reason
      ? { kind: 'dead-lettered', reason, error, limit }
      : { kind: 'retried', reason: error.name, error, delaySeconds },
    // If the DLQ refuses the letter, the message needs this attempt again to give its true reason.
    tries: reason && miss.kind === 'failed' ? nextTries(history, miss, false, circumstances) : tries,
    keepQueued(sendError) {
      const text = `${errorText(sendError)} It was bound for the DLQ as ${reason}, after ${errorText(error)}`;
      const seconds = Math.min(backoff, longestDelayToBeMoved(history, rules, now), LONGEST_DELAY_SECONDS);
      return {
        kind: 'retried',
        reason: 'DeadLetterFailed',
        error: new OnceError('SendFailed', text, { cause: error }),
        delaySeconds: Math.max(1, Math.ceil(seconds)),
      };
    },
  };
}

/** The table of attempts in docs/retries.md. */
function usesAnAttempt(miss: Miss, inOutage = false): boolean {
  if (miss.kind === 'timed-out') return hasHung(miss) && !inOutage;
  const fault = faultIn(miss);
  return fault === 'message' || (fault === 'unknown' && !inOutage);
}

/** Whether this is a try that failed in a way that others of its type would too, in an outage. */
export function isSignOfOutage(miss: Miss): boolean {
  return (faultIn(miss) ?? 'message') !== 'message';
}

/** Nothing for what is no failure: the message was not tried, has asked for a delay, or has committed. */
function faultIn({ kind, error }: Miss): Fault | undefined {
  if (kind === 'timed-out') return 'unknown';
  if (kind !== 'failed' || error instanceof RetryLater || isFailedSend(error)) return undefined;
  return isPermanent(error) ? 'message' : faultOf(error);
}

/** Whether `conclude` should be given the stall of the message's group. It is needed once, at the first failure. */
export function needsStall({ tries, unreadable }: History, miss: Miss, { fifo }: Rules): boolean {
  return fifo && wasTried(miss) && tries.heldUpMs === undefined && !unreadable && !isPermanent(miss.error);
}

/** What a message leaves to those behind it as it commits or goes to the DLQ. Nothing, unless it held a FIFO group up. */
export function stallLeftBy({ tries }: History, fifo: boolean, now: number): Stall | undefined {
  const { firstFailedAt, heldUpMs = 0 } = tries;
  return fifo && firstFailedAt !== undefined ? { stalledMs: heldUpMs + now - firstFailedAt, endedAt: now } : undefined;
}

/** A failed send is only ever the error of a message or step that has committed. */
export function isFailedSend(error: Error): boolean {
  return error instanceof OnceError && error.name === 'SendFailed';
}

/** Running out of time is a message's own doing only if it had at least half of it to itself. */
function hasHung(miss: Miss): boolean {
  return miss.kind === 'timed-out' && miss.timeAlone >= 0.5;
}

function wasTried({ kind }: Miss): boolean {
  return kind === 'failed' || kind === 'timed-out';
}

function secondsAskedFor(error: Error): number | undefined {
  return error instanceof RetryLater ? error.seconds : undefined;
}

function nextTries({ tries, sentAt }: History, miss: Miss, counts: boolean, circumstances: Circumstances): Tries {
  const { now, inOutage, stall } = circumstances;
  // A delivery that ends without a try lifts the suspicion that earlier timeouts had raised.
  if (!wasTried(miss))
    return { ...tries, timeouts: 0, uncounted: tries.uncounted + Number(miss.kind === 'unfinished') };
  const timedOut = miss.kind === 'timed-out';
  const seconds = secondsAskedFor(miss.error);
  const firstFailedAt = tries.firstFailedAt ?? now;
  return {
    ...tries,
    runs: tries.runs + 1,
    failures: tries.failures + Number(counts),
    uncounted: counts || seconds !== undefined ? 0 : tries.uncounted + 1,
    timeouts: timedOut && !inOutage ? tries.timeouts + 1 : 0,
    crashes: tries.crashes + Number(timedOut && counts),
    firstFailedAt,
    heldUpMs: tries.heldUpMs ?? (stall && overlapMs(stall, sentAt, firstFailedAt)),
    notBefore: seconds === undefined ? undefined : Math.min(Math.round(now + seconds * 1000), Number.MAX_SAFE_INTEGER),
    lastError: clip(errorText(miss.error), 300),
  };
}

/** How much of a stall lies between two times. One that is read late may reach past the message's own first failure. */
function overlapMs({ stalledMs, endedAt }: Stall, from: number, until: number): number {
  return Math.max(0, Math.min(endedAt, until) - Math.max(endedAt - stalledMs, from));
}

/** In the order of the table of limits in docs/retries.md. `tries` includes this delivery. */
function limitReached(
  history: History,
  miss: Miss,
  tries: Tries,
  counts: boolean,
  rules: Rules,
  now: number,
): Limit | undefined {
  if ((counts || miss.kind === 'crashed') && tries.failures >= rules.maxAttempts) return 'maxAttempts';
  // Without the store's history, receives that only found the message waiting would pass for tries.
  const hasHadItsTries = !history.unreadable && wasTried(miss) && tries.runs >= rules.maxAttempts;
  if (hasHadItsTries && !isFailedSend(miss.error) && now >= endOfWait(tries, rules, now)) return 'maxWait';
  if (history.receiveCount >= rules.maxReceiveCount) return 'maxReceiveCount';
  return now >= lastChanceAt(history, rules) ? 'retention' : undefined;
}

/** On FIFO the time that a message stood behind retries is part of its wait, so that a group's waits do not add up. */
function endOfWait({ firstFailedAt, heldUpMs = 0 }: Tries, rules: Rules, now: number): number {
  return (firstFailedAt ?? now) - heldUpMs + rules.maxWaitSeconds * 1000;
}

/** Why the message goes to the DLQ, if it does. */
function reasonOf(miss: Miss, { givenUpAt }: Tries, limit: Limit | undefined): Reason | undefined {
  const { error } = miss;
  if (error instanceof PermanentError) return 'PermanentError';
  if (isPermanent(error)) return error.name as Reason;
  // A redrive follows the order in which a FIFO group reached the DLQ, so none leaves ahead of its turn.
  // One that has committed stays until its messages are sent, or those of the next would overtake them.
  if (givenUpAt !== undefined && miss.kind !== 'held-back' && !isFailedSend(error)) return 'GivenUp';
  if (!limit) return undefined;
  return limit !== 'maxWait' && (miss.kind === 'crashed' || hasHung(miss)) ? 'Crashed' : 'AttemptsExhausted';
}

/** A delay must be long enough for the receives to last, and short enough for the message to outlive it. */
function fitToQueue(seconds: number, history: History, tries: Tries, error: Error, rules: Rules, now: number): number {
  const lastChance = lastChanceAt(history, rules);
  const waitsUntil = isFailedSend(error) ? lastChance : endOfWait(tries, rules, now);
  // On FIFO the receives must also last for those behind the message, each of which has its tries at the usual pace.
  const reserved = rules.fifo ? Math.min(RECEIVED_TOGETHER * rules.maxAttempts, rules.maxReceiveCount / 2) : 0;
  const isOnItsOwnTries = rules.fifo && tries.runs < Math.min(rules.maxAttempts, PLENTY_OF_RECEIVES);
  const receivesLeft = Math.max(1, rules.maxReceiveCount - history.receiveCount - reserved);
  const isStretched = history.receiveCount > PLENTY_OF_RECEIVES && !isOnItsOwnTries;
  const least = isStretched ? (waitsUntil - now) / 1000 / receivesLeft || 0 : 0;
  const most = Number.isFinite(lastChance) ? (lastChance - now) / 1000 : LONGEST_BLIND_DELAY_SECONDS;
  return Math.ceil(Math.min(Math.max(seconds, least), most, LONGEST_DELAY_SECONDS));
}

/** If the DLQ never takes a message from us, the redrive policy must move it before the queue drops it. */
function longestDelayToBeMoved({ sentAt, receiveCount }: History, rules: Rules, now: number): number {
  const secondsLeft = (sentAt - now) / 1000 + rules.queueRetentionSeconds;
  const receivesLeft = rules.maxReceiveCount - receiveCount;
  return secondsLeft / 2 / (Number.isFinite(receivesLeft) ? Math.max(receivesLeft, 0) + 1 : 1);
}
