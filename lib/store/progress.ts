import { expiry, type ProgressItem, type Step, type StoreItem } from './items.js';
import { encodeResult } from './results.js';
import type { Store } from './store.js';

/** A step or call as a dead letter and the commands show it. It has no result, which may be large or secret. */
export type StepSummary = Pick<Step, 'name' | 'kind' | 'state' | 'returned'>;

/** An operator's word on a call: it was made, with this result, or it was not. */
export type Settlement = { readonly result: unknown } | 'not-made';

/** A call as the operator saw it, by the `revision` of its progress item at that time. */
export interface SeenCall {
  readonly name: string;
  readonly revision: number;
}

/** A call whose process has had its time without recording an end may or may not have been made. */
export function stateOf({ state, until = 0 }: Step): Step['state'] {
  return state === 'running' && until <= Date.now() ? 'unknown' : state;
}

export function summariesOf({ steps }: Pick<ProgressItem, 'steps'>): StepSummary[] {
  return steps.map((step) => ({
    name: step.name,
    kind: step.kind,
    state: stateOf(step),
    ...(step.returned && { returned: true }),
  }));
}

/** Replaces the step of that name where it stands, adds it at the end, or without `step` removes it. */
export function withStep(steps: readonly Step[], name: string, step: Step | undefined): Step[] {
  const replaced = steps.flatMap((one) => (one.name === name ? (step ?? []) : one));
  return step && !replaced.includes(step) ? [...replaced, step] : replaced;
}

/** Each write names the one that it replaces, so none is lost. Resolves to false if another came between. */
export function replaceProgress(store: Store, next: ProgressItem, replaces: string | undefined): Promise<boolean> {
  // Our own id is there if the SDK has repeated a request that had landed.
  const isExpected = replaces ? '#writeId IN (:replaces, :own)' : 'attribute_not_exists(#pk) OR #writeId = :own';
  return store.put(next, { condition: isExpected, values: { ':replaces': replaces, ':own': next.writeId } });
}

/**
 * Resolves to the state that the call was found in. Only one that is `unknown` or `threw` is changed,
 * and only if it is as the operator saw it.
 * A step that threw can be settled too, but only as not made.
 */
export async function settleCall(
  store: Store,
  pk: string,
  { name, revision }: SeenCall,
  settlement: Settlement,
): Promise<Step['state'] | 'committed' | 'no such call' | 'tried again' | 'returned' | 'on its way'> {
  for (;;) {
    const stored = await store.read<StoreItem>(pk);
    if (stored?.kind === 'dedup' || stored?.kind === 'outbox') return 'committed';
    const call = stored?.kind === 'progress' && stored.steps.find((step) => step.name === name);
    if (!call) return 'no such call';
    const state = stateOf(call);
    if (call.kind === 'step' && state !== 'done' && settlement !== 'not-made') return 'no such call';
    if (state === 'done' || state === 'running') return state;
    // The operator knows nothing of a later try, which may even have followed a write of ours that landed unheard.
    if (stored.revision !== revision) return 'tried again';
    if (settlement === 'not-made' && call.returned) return 'returned';
    if (settlement === 'not-made' && (call.until ?? 0) > Date.now()) return 'on its way';
    const done =
      settlement === 'not-made'
        ? undefined
        : ({ name, kind: 'call', state: 'done', result: encodeResult(settlement.result) } as const);
    const next = {
      ...stored,
      steps: withStep(stored.steps, name, done),
      revision: stored.revision + 1,
      writeId: crypto.randomUUID(),
      expiresAt: expiry(stored.retentionSeconds),
    };
    if (await replaceProgress(store, next, stored.writeId)) return state;
  }
}
