import { all, type Evidence, first, type Happening } from './history.js';
import { type Job, type Part, partsOf, stepIdsOf } from './scenario.js';

/** By then no send that failed, and no invocation that stalled, can still be in a timer's way. */
const CALM_AFTER_MS = 25 * 60_000;
/** A standard queue counts whole seconds, and a FIFO one waits for the next sweep. */
const LATENESS_MS = { standard: 2000, fifo: 70_000 };

/**
 * A step commits once, and every run of its handler gets the result of the run that committed. A handler commits only
 * after each of its steps and calls, or the step that compensates for it, and never do both take effect.
 */
export function* steps({ scenario, history, ending }: Evidence): Generator<string> {
  for (const job of scenario.jobs.values()) {
    for (const id of stepIdsOf(job)) {
      const times = ending.timesApplied.get(id) ?? 0;
      if (times > 1) yield `the step ${id} was applied ${times} times`;
      const run = all(history, 'applied', id)[0]?.run;
      if (all(history, 'returned', id).some(({ result }) => run === undefined || result !== run)) {
        yield `the step ${id} returned the result of a run that did not commit`;
      }
    }
    for (const { id, kind, compensation = '' } of partsOf(job)) {
      const doneAt = first(history, kind === 'step' ? 'applied' : 'paid', id);
      const compensatedAt = first(history, 'applied', compensation);
      if (Math.max(doneAt, compensatedAt) < Infinity) yield `${id} took effect, and so did its compensation`;
      if (first(history, 'applied', job.id) < Math.min(doneAt, compensatedAt))
        yield `${job.id} committed without ${id}`;
    }
  }
}

/** Each call is made as its policy says, under one key that is its alone, and so the bank pays it at most once. */
export function* calls({ scenario, history }: Evidence): Generator<string> {
  const owners = new Map<string, string>();
  for (const call of [...scenario.jobs.values()].flatMap(partsOf).filter(({ kind }) => kind !== 'step')) {
    const { id } = call;
    yield* requestsOutOfTurn(call, history);
    const keys = new Set(all(history, 'requested', id).map(({ key }) => key));
    if (keys.size > 1) yield `${id} was made under ${keys.size} keys`;
    for (const key of keys) {
      if (owners.has(key)) yield `${id} was made under the key of ${owners.get(key)}`;
      owners.set(key, id);
    }
    const receipts = all(history, 'paid', id).map(({ receipt }): unknown => receipt);
    if (receipts.length > 1) yield `${id} was paid ${receipts.length} times`;
    if (all(history, 'returned', id).some(({ result }) => !receipts.includes(result))) {
      yield `${id} returned a result that the bank never gave`;
    }
  }
}

function* requestsOutOfTurn({ id, kind }: Part, history: readonly Happening[]): Generator<string> {
  let [underWay, isStored, isInDoubt] = [0, false, false];
  for (const event of history.filter(({ job }) => job === id)) {
    if (event.type === 'served') underWay--;
    if (event.type === 'result stored') isStored = true;
    if (event.type === 'turned down' || (event.type === 'settled' && !event.made)) isInDoubt = false;
    if (event.type !== 'requested') continue;
    if (underWay++ > 0) yield `${id} was made twice at once`;
    if (isStored) yield `${id} was made after its result was stored`;
    if (isInDoubt && kind === 'call that dead-letters') yield `${id} was made again without an operator's word`;
    isInDoubt = true;
  }
}

/** No copy of a timer can be received early, none that committed is lost, and long after the faults none is late. */
export function* timers({ scenario, history, ending }: Evidence): Generator<string> {
  const isTimer = ({ afterMs }: Job): boolean => afterMs !== undefined;
  for (const parent of scenario.jobs.values()) {
    const [commit] = all(history, 'applied', parent.id);
    for (const { id, queue } of parent.publishes.filter(isTimer)) {
      const copies = all(history, 'arrived', id).flatMap(({ timer }) => timer ?? []);
      if (commit && copies.length === 0) yield `the timer ${id} was lost`;
      if (!commit || !copies[0]) continue;
      const { dueAt } = copies[0];
      const lateMs = Math.min(...copies.map(({ visibleAt }) => visibleAt)) - dueAt;
      if (lateMs < 0) yield `the timer ${id} came ${-lateMs} ms early`;
      const isCalm = dueAt > Math.max(ending.quietAt, commit.at) + CALM_AFTER_MS;
      const allowedMs = LATENESS_MS[queue?.endsWith('.fifo') ? 'fifo' : 'standard'];
      if (isCalm && lateMs > allowedMs) yield `the timer ${id} came ${lateMs} ms late`;
    }
  }
}
