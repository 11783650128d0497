import type { ProgressItem, Step, StoreItem } from './items.js';
import { encodeResult } from './results.js';
import { StepLog } from './step-log.js';
import type { Store } from './store.js';

/** A step or call as a dead letter and the commands show it. It has no result, which may be large or secret. */
export interface StepSummary extends Pick<Step, 'name' | 'kind' | 'returned'> {
  /** `not-made` only with `settled`. */
  readonly state: Step['state'];
  /** Its state is an operator's word, which no run has used yet, and which can still be corrected. */
  readonly settled?: boolean;
  /** Of an SQL step with no end on record: its database may no longer know whether it committed. */
  readonly rowMayHaveExpired?: boolean;
}

/** An operator's word on a call: it was made, with this result, or it was not. */
export type Settlement = { readonly result: unknown } | 'not-made';

/** A call as the operator saw it, by the `revision` of its progress item at that time. */
export interface SeenCall {
  readonly name: string;
  readonly revision: number;
}

/** For a request that is still on its way, a bank that shows a payment late, and clocks that differ. */
export const SETTLING_MS = 60_000;

/** Every step and call under a key, in the order in which they were first recorded. */
export async function readProgress(store: Store, item: ProgressItem): Promise<Step[]> {
  return [...(await new StepLog(store).load(item)).steps.values()];
}

/** Whether it has changed something outside the store, or may have. */
export function hasTakenEffect({ state }: Pick<Step, 'state'>): boolean {
  return state === 'done' || state === 'running' || state === 'unknown';
}

/** Given their item, it also tells which settlements are still open. */
export function summariesOf(steps: readonly Step[], item?: ProgressItem): StepSummary[] {
  return steps.flatMap((step) => {
    const { name, kind, returned } = step;
    const state = stateOf(step);
    const before = item?.settled?.find((one) => one.name === name);
    if (before) return { name, kind, state, settled: true, ...(before.returned && { returned: true }) };
    if (state === 'not-made') return [];
    const isForgotten = state === 'unknown' && rowMayHaveExpired(step);
    return { name, kind, state, ...(returned && { returned }), ...(isForgotten && { rowMayHaveExpired: true }) };
  });
}

export function rowMayHaveExpired({ rowLastsUntil = Number.POSITIVE_INFINITY }: Step): boolean {
  return Date.now() >= rowLastsUntil;
}

/** A call whose process has had its time without recording an end may or may not have been made. */
function stateOf(step: Step): Step['state'] {
  return step.state === 'running' && !isSettling(step) ? 'unknown' : step.state;
}

function isSettling({ lostAt = 0 }: Step): boolean {
  return lostAt + SETTLING_MS > Date.now();
}

/** Why a call cannot be settled. */
export type Unsettleable =
  | 'done'
  | 'running'
  | 'committed'
  | 'no such call'
  | 'tried again'
  | 'settled meanwhile'
  | 'returned'
  | 'on its way'
  | 'in its database';

/**
 * Settles a call that is `unknown` or `threw`, or corrects a settlement, but only if the call is as the operator saw it.
 * A step that threw can be settled too, but only as not made.
 * A run records its start of anything before it acts, on the condition that it has missed no write. So a correction
 * either comes first, and the run starts over, or finds `settled` gone.
 */
export async function settleCall(
  store: Store,
  pk: string,
  { name, revision }: SeenCall,
  settlement: Settlement,
  { dryRun = false } = {},
): Promise<Unsettleable | 'settled' | 'corrected'> {
  for (;;) {
    const stored = await store.read<StoreItem>(pk);
    if (stored?.kind === 'dedup' || stored?.kind === 'outbox') return 'committed';
    if (stored?.kind !== 'progress') return 'no such call';
    const log = await new StepLog(store).load(stored);
    const before = stored.settled?.find((step) => step.name === name);
    const call = before ?? log.steps.get(name);
    const state = call ? stateOf(call) : 'not-made';
    if (!call || state === 'not-made') return 'no such call';
    const canOnlyRunAgain = call.kind !== 'call' && state === 'threw';
    if (canOnlyRunAgain && settlement !== 'not-made') return 'no such call';
    if (state === 'done' || state === 'running') return state;
    // While its row lasts, the database knows better than the operator.
    if (call.kind === 'sql' && state === 'unknown' && !rowMayHaveExpired(call)) return 'in its database';
    // The operator knows nothing of a later try, which may even have followed a write of ours that landed unheard.
    if (stored.revision !== revision) return before ? 'settled meanwhile' : 'tried again';
    if (settlement === 'not-made' && call.returned) return 'returned';
    if (settlement === 'not-made' && isSettling(call)) return 'on its way';
    const entry: Step =
      settlement === 'not-made'
        ? { name, kind: call.kind, state: 'not-made' }
        : { name, kind: call.kind, state: 'done', result: encodeResult(settlement.result) };
    const settled = before || canOnlyRunAgain ? stored.settled : [...(stored.settled ?? []), call];
    const base = { ...stored, settled, writeId: crypto.randomUUID() };
    if (dryRun || (await log.replaceWith(await log.next(base, [entry])))) return before ? 'corrected' : 'settled';
  }
}

/** Lets a handler pass by the steps that are on record at this revision. Resolves to false if the item has moved on. */
export async function keepSteps(store: Store, pk: string, revision: number): Promise<boolean> {
  const stored = await store.read<StoreItem>(pk);
  if (stored?.kind !== 'progress' || stored.revision !== revision) return false;
  const log = await new StepLog(store).load(stored);
  return log.replaceWith(await log.next({ ...stored, kept: revision + 1, writeId: crypto.randomUUID() }, []));
}
