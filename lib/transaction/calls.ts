import type { Step } from '../store/items.js';
import { callKey } from '../store/keys.js';
import { withStep } from '../store/progress.js';
import { storableResult } from '../store/results.js';
import { OnceError, PermanentError, RetryLater } from '../support/errors.js';
import { invalidSetting, oneOf } from '../support/settings.js';
import type { Journal } from './journal.js';
import type { Workspace } from './run.js';
import type { Call, CallContext, CallOptions } from './types.js';

/** How a step or call ended for its handler: with an encoded result, or with an error that it may catch. */
export type Outcome = { readonly result: string } | { readonly thrown: unknown };

/** The run of a handler that a call is part of. */
export interface CallHost {
  readonly workspace: Workspace;
  readonly journal: Journal;
  throwIfFailed(): void;
  inside<T>(work: () => T): T;
  with(steps: readonly Step[], step: Step): Step[];
}

// From our deadline to Lambda's is 5 s at most. The rest is for a request that is still on its way by then.
const LEASE_MARGIN_MS = 10_000;
// A quarter of an hour, after which a call that hangs is given up.
const MOST_RENEWALS = 180;

/** Records the start of a call, makes it, and records its result. It rejects if the run cannot go on. */
export async function makeCall<T>(
  host: CallHost,
  name: string,
  call: Call<T>,
  { ifUnknown }: CallOptions<T>,
): Promise<Outcome> {
  if (typeof call !== 'function') throw invalidSetting(`tx.call "${name}" needs a function.`);
  if (typeof ifUnknown !== 'function') oneOf(ifUnknown, 'ifUnknown', ['repeat', 'dead-letter']);
  const { journal, workspace } = host;
  const { stop, settings } = workspace;
  const earlier = journal.find(name);
  const key = earlier?.key ?? callKey(settings.scope, journal.identity.pk, name);
  const context: CallContext = { key, signal: stop.signal };
  const base = { name, kind: 'call', key } as const;

  /** Writes only while this run has missed nothing. */
  async function begin(step: Step): Promise<void> {
    await journal.write((steps) => {
      host.throwIfFailed();
      const next = host.with(steps, step);
      journal.checkRoom(`tx.call "${name}"`, next);
      return next;
    });
    if (journal.committed) host.throwIfFailed();
  }

  const found = earlier && (await findOut(host, earlier, context, ifUnknown));
  if (found) {
    const result = storableResult(`tx.call "${name}"`, found.result);
    await begin({ ...base, state: 'done', result });
    return { result };
  }

  const owner = crypto.randomUUID();
  /** Writes whatever else has happened, but only while the call is still this run's. */
  const end = (step: Step | undefined): Promise<void> =>
    journal.write((steps) => (steps.some((one) => one.owner === owner) ? withStep(steps, name, step) : undefined));
  const asBefore: Step | undefined = earlier && { ...base, state: 'unknown' };

  await begin({ ...base, state: 'running', owner, until: Math.ceil(Date.now() + stop.remainingMs) + LEASE_MARGIN_MS });
  if (stop.passed) await end(asBefore).finally(() => stop.throwIfPassed());

  // Only its owner can tell that a call has ignored its signal and goes on.
  const endRenewal = renewAfter(stop.signal, () =>
    end({ ...base, state: 'running', owner, until: Date.now() + 2 * LEASE_MARGIN_MS }),
  );
  let returned: T;
  try {
    returned = await host.inside(async () => call(context)).finally(endRenewal);
  } catch (thrown) {
    // Cut off by the deadline, its request may still be on its way, so it keeps its lease.
    stop.throwIfPassed();
    const wasNotMade = thrown instanceof RetryLater || thrown instanceof PermanentError;
    await end(wasNotMade ? asBefore : { ...base, state: 'unknown', until: Date.now() + LEASE_MARGIN_MS });
    return { thrown };
  }

  let done: Step;
  try {
    done = { ...base, state: 'done', result: storableResult(`tx.call "${name}"`, returned) };
    journal.checkRoom(`tx.call "${name}"`, withStep(journal.steps, name, done));
  } catch (unstorable) {
    await end({ ...base, state: 'unknown', returned: true });
    throw unstorable;
  }
  await end(done);
  host.throwIfFailed();
  return { result: done.result as string };
}

/** Calls `renew` again and again once `signal` is aborted, until that fails or the function that it returns is called. */
function renewAfter(signal: AbortSignal, renew: () => Promise<void>): () => void {
  let timer: NodeJS.Timeout | undefined;
  let left = MOST_RENEWALS;
  const schedule = (): void => {
    if (left-- > 0) timer = setTimeout(() => renew().then(schedule, () => {}), LEASE_MARGIN_MS / 2).unref();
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
  host: CallHost,
  earlier: Step,
  context: CallContext,
  ifUnknown: CallOptions<T>['ifUnknown'],
): Promise<{ readonly result: T } | undefined> {
  const { name, until = 0, returned } = earlier;
  if (until > Date.now()) {
    const seconds = Math.max(1, Math.ceil((until - Date.now()) / 1000));
    throw new RetryLater(seconds, `The call "${name}" may still be under way. Retry in ${seconds} s`);
  }
  if (typeof ifUnknown === 'function') {
    const answer = await host.inside(() => ifUnknown(context));
    if (answer === 'repeat') return undefined;
    if (typeof answer === 'object' && answer !== null && 'result' in answer) return answer;
    throw invalidSetting(`\`ifUnknown\` of tx.call "${name}" must answer { result } or 'repeat'.`);
  }
  if (ifUnknown !== 'dead-letter' && !returned) return undefined;
  const what = returned ? 'was made, but its result could not be stored' : 'started and left no result';
  throw new OnceError(
    'CallOutcomeUnknown',
    `The call "${name}", with the key ${context.key}, ${what}. Find out what happened, and settle it.`,
  );
}
