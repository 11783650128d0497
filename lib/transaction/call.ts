import type { Step } from '../store/items.js';
import { callKey } from '../store/keys.js';
import { SETTLING_MS } from '../store/progress.js';
import { storableResult } from '../store/results.js';
import { errorText, noteThrownByCall, OnceError, PermanentError, PutOff, RetryLater } from '../support/errors.js';
import { invalidSetting, oneOf, positiveNumber } from '../support/settings.js';
import type { Deadline } from '../support/time.js';
import { type Ending, type Part, recordStart } from './part.js';
import { RateWait, sleepUntil } from './rate.js';
import type { Call, CallOptions } from './types.js';

// Providers forget an idempotency key after a day.
const REPEATABLE_MS = 23 * 3_600_000;
// A call that has thrown has ended on our side, and neither a repeat nor a dead letter depends on what the bank shows.
const AFTER_ERROR_MS = 10_000;
// The time that the booking of a slot and the record of a start usually take together.
const FIRST_LEAD_MS = 50;
const RENEW_EVERY_MS = 5000;
// A quarter of an hour, after which a call that hangs is given up.
const MOST_RENEWALS = 180;

/** Records the start of a `tx.call`, makes it, and records its result. */
export async function makeCall<T>(part: Part, call: Call<T>, options: Partial<CallOptions<T>> = {}): Promise<Ending> {
  const { name, earlier, journal, workspace, run } = part;
  const { stop, settings } = workspace;
  const { ifUnknown = 'dead-letter', rate } = options;
  if (typeof call !== 'function') throw invalidSetting(`tx.call "${name}" needs a function.`);
  if (typeof ifUnknown !== 'function') oneOf(ifUnknown, 'ifUnknown', ['repeat', 'dead-letter']);
  const timeoutMs = timeoutOf(part, options.timeoutSeconds);
  const key = earlier?.key ?? callKey(settings.scope, journal.identity.pk, name);
  const base = { name, kind: 'call', key } as const;

  const owner = crypto.randomUUID();
  /** Writes whatever else has happened, but only while the call is still this run's. */
  const update = (step: Step): Promise<void> =>
    journal.write(() => (journal.find(name)?.owner === owner ? [step] : undefined));
  const asBefore: Step = earlier
    ? { ...earlier, state: 'unknown', owner: undefined, ticket: undefined }
    : { ...base, state: 'not-made' };
  const neededMs = timeoutMs ?? stop.totalMs / 2;

  const rateWait = rate === undefined ? undefined : new RateWait(part, rate, neededMs, asBefore);
  const hasTime = (): boolean => !stop.passed && stop.remainingMs >= neededMs;
  const throwIfNoTime = (): void => {
    if (!hasTime()) throw noTimeFor(part, neededMs);
  };

  const found = earlier && (await findOut(part, earlier, key, ifUnknown));
  if (found) {
    const result = storableResult(`tx.call "${name}"`, found.result);
    await recordStart(part, () => ({ ...base, state: 'done', result }));
    return { result };
  }

  let started = asBefore;
  // A slot under a rate is short, and one that slow writes have missed is followed by another with more lead.
  for (let leadMs = FIRST_LEAD_MS; ; leadMs *= 2) {
    throwIfNoTime();
    const slot = await rateWait?.nextSlot(leadMs);
    await recordStart(part, () => {
      throwIfNoTime();
      const startedAt = Math.max(Date.now(), slot?.at ?? 0);
      started = { ...base, state: 'unknown', startedAt, firstStartedAt: earlier?.firstStartedAt ?? earlier?.startedAt };
      return { ...started, state: 'running', owner, lostAt: Math.ceil(Date.now() + stop.remainingMs) };
    });
    if (slot) await sleepUntil(slot.at);
    // That write may have been slow.
    if (hasTime() && (!slot || Date.now() <= slot.latest)) break;
    await update(asBefore);
  }

  // Only its owner can tell that a call has ignored its signal and goes on.
  const endRenewal = renewAfter(stop.signal, () =>
    update({ ...started, state: 'running', owner, lostAt: Date.now() + RENEW_EVERY_MS }),
  );
  let returned: T;
  try {
    returned = await withSignal(part, timeoutMs, (signal) => call({ key, signal })).finally(endRenewal);
  } catch (thrown) {
    // Cut off by the deadline, its request may still be on its way, so it stays on record as running.
    stop.throwIfPassed();
    const wasNotMade = thrown instanceof RetryLater || thrown instanceof PermanentError;
    await update(wasNotMade ? asBefore : { ...started, lostAt: Date.now() });
    // The other side may refuse a request before it looks at its key, so that says nothing of the earlier one.
    if (earlier && ifUnknown === 'repeat' && thrown instanceof PermanentError)
      throw outcomeUnknown(name, key, 'started and left no result, and its repeat was refused', thrown);
    return { thrown };
  }

  let result: string;
  try {
    result = storableResult(`tx.call "${name}"`, returned);
  } catch (unstorable) {
    await update({ ...started, returned: true });
    throw unstorable;
  }
  await update({ ...base, state: 'done', result });
  run.throwIfFailed();
  return { result };
}

function timeoutOf({ name, workspace: { stop } }: Part, seconds: number | undefined): number | undefined {
  if (seconds === undefined) return undefined;
  const ms = 1000 * positiveNumber(seconds, 'timeoutSeconds', seconds);
  const mostMs = stop.totalMs - overheadMs(stop);
  if (ms <= mostMs) return ms;
  throw invalidSetting(
    `tx.call "${name}" has a \`timeoutSeconds\` of ${seconds}, and no run has more than ${secondsText(mostMs)} for it. Lower that, or raise ${stop.limitName}.`,
  );
}

/** What a run spends on the store before its first call. */
function overheadMs({ totalMs }: Deadline): number {
  return Math.min(1000, totalMs / 10);
}

/** A run that would have had the time at the start of an invocation comes again at once. Any other backs off. */
function noTimeFor({ name, workspace: { stop }, run }: Part, neededMs: number): OnceError {
  const problem = `The call "${name}" was not begun, since it needs ${secondsText(neededMs)} and ${secondsText(stop.remainingMs)} were left.`;
  if (run.fruitlessMs + neededMs <= stop.totalMs - overheadMs(stop)) return new PutOff(1, problem);
  const advice = `Give the call a shorter \`timeoutSeconds\`, or raise ${stop.limitName}.`;
  return new OnceError('DeadlineReached', `${problem} ${advice}`);
}

function secondsText(ms: number): string {
  return `${Math.max(0, Math.round(ms / 100) / 10)} s`;
}

/** Runs the user's function with a signal that the deadline aborts, or `timeoutMs` before it. */
async function withSignal<T>(
  { name, run, workspace: { stop } }: Part,
  timeoutMs: number | undefined,
  use: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const own = timeoutMs === undefined ? undefined : new AbortController();
  const onTimeout = (): void => own?.abort(new DOMException(`The call "${name}" ran out of time.`, 'TimeoutError'));
  const onDeadline = (): void => own?.abort(stop.signal.reason);
  const timer = own && setTimeout(onTimeout, timeoutMs);
  // Node 24 would keep a signal from `AbortSignal.any`, with its listeners, for as long as the process lives.
  if (stop.signal.aborted) onDeadline();
  stop.signal.addEventListener('abort', onDeadline);
  try {
    return await run.inside(() => use((own ?? stop).signal));
  } catch (thrown) {
    throw noteThrownByCall(thrown);
  } finally {
    clearTimeout(timer);
    stop.signal.removeEventListener('abort', onDeadline);
  }
}

/** Calls `renew` again and again once `signal` is aborted, until that fails or the function that it returns is called. */
function renewAfter(signal: AbortSignal, renew: () => Promise<void>): () => void {
  let timer: NodeJS.Timeout | undefined;
  let left = MOST_RENEWALS;
  const schedule = (): void => {
    if (left-- > 0) timer = setTimeout(() => renew().then(schedule, () => {}), RENEW_EVERY_MS).unref();
  };
  signal.addEventListener('abort', schedule);
  return () => {
    left = 0;
    clearTimeout(timer);
    signal.removeEventListener('abort', schedule);
  };
}

/** For a call that started and left no result. Resolves to its result, or to nothing if it is to be made again. */
async function findOut<T>(
  part: Part,
  { name, state, returned, lostAt = 0, startedAt = 0, firstStartedAt = startedAt }: Step,
  key: string,
  ifUnknown: CallOptions<T>['ifUnknown'],
): Promise<{ readonly result: T } | undefined> {
  const asks = typeof ifUnknown === 'function';
  const seconds = Math.ceil(
    (lostAt + (asks || state === 'running' ? SETTLING_MS : AFTER_ERROR_MS) - Date.now()) / 1000,
  );
  if (seconds > 0) throw new RetryLater(seconds, `The call "${name}" may still be under way. Retry in ${seconds} s`);
  if (asks) {
    const answer = await withSignal(part, undefined, (signal) =>
      ifUnknown({ key, signal, startedAt: new Date(startedAt) }),
    );
    if (typeof answer === 'object' && answer !== null && 'result' in answer) return answer;
    if (answer !== 'repeat')
      throw invalidSetting(`\`ifUnknown\` of tx.call "${name}" must answer { result } or 'repeat'.`);
    return undefined;
  }
  const hasLapsed = Date.now() - firstStartedAt >= REPEATABLE_MS;
  if (ifUnknown === 'repeat' && !returned && !hasLapsed) return undefined;
  const lapse = ifUnknown === 'repeat' ? ', so long ago that the other side may have forgotten that key' : '';
  const what = returned ? 'was made, but its result could not be stored' : `started and left no result${lapse}`;
  throw outcomeUnknown(name, key, what);
}

function outcomeUnknown(name: string, key: string, what: string, cause?: Error): OnceError {
  const text = `The call "${name}", with the key ${key}, ${what}. Find out what happened, and settle it.`;
  return new OnceError('CallOutcomeUnknown', text, cause && { cause, detail: errorText(cause) });
}
