import { isObject, parseIfJson, stringifyJson } from '../../message/json.js';
import {
  readProgress,
  type SeenCall,
  type Settlement,
  type StepSummary,
  settleCall,
  summariesOf,
} from '../../store/progress.js';
import type { Store } from '../../store/store.js';
import { clip } from '../../support/errors.js';
import { OperationError, problemOf } from './problems.js';
import { done, isRefusal, notKnown, type Remark } from './result.js';
import { canBeSettled, isInItsDatabase, WHICH_RESULT } from './steps.js';

/** The stored key under which a handler's calls are recorded. */
export interface CallsPlace {
  readonly store: Store;
  readonly pk: string;
}

type Found = Awaited<ReturnType<typeof settleCall>>;

const REFUSALS = {
  committed: 'Its key has been committed, so there is no call left to settle.',
  'no such call': 'No call of that name is recorded under its key.',
  done: 'That call has a result already, which a run has recorded or used. It was left as it is.',
  running: 'That call is being made right now. Wait until its invocation has ended.',
  'tried again': 'That call may have been tried again meanwhile. Look at it afresh, and find out what became of it.',
  'settled meanwhile':
    'Its record has changed since you read it, and that call is settled. Look at it afresh, and correct it if need be.',
  returned: 'That call was made: it returned, and only its result could not be stored. Settle it with a result.',
  'in its database': 'That is an SQL step, and its database knows whether it committed. The next run finds out.',
  'on its way': 'The request of that call may still be on its way. Wait a minute, and ask the other side again.',
};

const WENT_ON =
  'The handler went on after its error. What it did then, such as releasing a reservation, is not undone.';

/** Takes the call's result as JSON text, or nothing for a call that was not made. */
export function settlementOf(resultText: string | undefined): Settlement {
  if (resultText === undefined) return 'not-made';
  const result = parseIfJson(resultText);
  if (result === undefined) throw new Error(`The result is not valid JSON. ${WHICH_RESULT}`);
  return { result };
}

/** The call of that name or, without one, the one call whose outcome is unknown or else the one that has been settled. */
export async function findCall({ store, pk }: CallsPlace, named?: string): Promise<SeenCall & StepSummary> {
  const item = await store.read(pk);
  if (item?.kind === 'dedup' || item?.kind === 'outbox') throw new Error(REFUSALS.committed);
  if (item?.kind !== 'progress') throw new Error('No call is recorded under its key.');
  const steps = summariesOf(await readProgress(store, item), item);
  const open = steps.filter(canBeSettled);
  const unknown = open.filter(({ state }) => state === 'unknown');
  const obvious = unknown.length > 0 ? unknown : open.filter(({ settled }) => settled);
  const [call, another] = named === undefined ? obvious : steps.filter(({ name }) => name === named);
  if (call && isInItsDatabase(call)) throw new Error(REFUSALS['in its database']);
  if (call && !another) return { ...call, revision: item.revision };
  if (named !== undefined) throw new Error(REFUSALS['no such call']);
  if (open.length === 0 && steps.some(isInItsDatabase)) throw new Error(REFUSALS['in its database']);
  if (open.length === 0) throw new Error('No call under its key has an unknown outcome.');
  const text = `These calls can be settled: ${open.map(({ name }) => name).join(', ')}.`;
  throw new OperationError({ text, cause: 'several-calls' });
}

/** What settling would do, in sentences. It rejects as `settle` would. */
export async function previewSettle(place: CallsPlace, call: SeenCall, settlement: Settlement): Promise<string[]> {
  const found = accepted(await settleCall(place.store, place.pk, call, settlement, { dryRun: true }));
  const { state } = await findCall(place, call.name);
  return [
    settlement === 'not-made'
      ? `The handler's next run makes "${call.name}". If it was made after all, it is then made twice.`
      : `"${call.name}" is not made again, and the handler goes on as if it had returned ${describe(settlement.result)}.`,
    ...(state === 'threw' ? [WENT_ON] : []),
    `${found === 'corrected' ? 'This replaces the earlier settlement. ' : ''}It can be corrected until a run has used it, and no longer.`,
  ];
}

/** It rejects only if nothing has changed. */
export async function settle(place: CallsPlace, call: SeenCall, settlement: Settlement): Promise<Remark> {
  accepted(await settleCall(place.store, place.pk, call, settlement, { dryRun: true }));
  let found: Found;
  try {
    found = await settleCall(place.store, place.pk, call, settlement);
  } catch (error) {
    if (isRefusal(error)) throw error;
    return notKnown(`${call.name} was settled. Look at it afresh. ${problemOf(error).text}`);
  }
  accepted(found);
  if (settlement === 'not-made') return done(`Settled ${call.name} as not made. The handler's next run makes it.`);
  return done(`Settled ${call.name} as made. The handler's next run gets that result, and does not make it again.`);
}

function accepted(found: Found): 'settled' | 'corrected' {
  if (found === 'settled' || found === 'corrected') return found;
  throw new Error(REFUSALS[found]);
}

/** A bare value is more often a word about the call than what the call returns, so the operator is told what it lacks. */
function describe(result: unknown): string {
  const json = clip(stringifyJson(result) as string, 300);
  if (isObject(result) || Array.isArray(result)) return json;
  return `just ${typeof result === 'string' ? 'the text ' : ''}${json}, in which it finds no field such as an id`;
}
