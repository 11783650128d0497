import type { DeadLetter } from '../../keeper/letter.js';
import { claimOf } from '../../keeper/watch.js';
import { editOf } from '../../message/dead-letter.js';
import type { ProgressItem } from '../../store/items.js';
import { hasTakenEffect, type StepSummary } from '../../store/progress.js';
import type { DlqAccess } from './access.js';
import { isBegunBy, type KeyRecord, recordsOf } from './committed.js';
import { type Problem, Unsendable } from './problems.js';
import { isInItsDatabase, stepNames } from './steps.js';

export type FailedMessage = Pick<DeadLetter, 'failure' | 'reason' | 'transportId' | 'attributes'>;

/** What a dead letter's handler has done, or may have done, outside the store. */
export interface Finished {
  /** Undefined if neither the store nor the letter tells. */
  readonly steps?: readonly StepSummary[];
  /** The item that the steps were read from, unless they are the letter's own list. */
  readonly progress?: ProgressItem;
  readonly record: KeyRecord;
}

const CONSEQUENCES = {
  edit: 'An edit does not undo what was done with the old body.',
  discard: 'A discard does not undo what was done.',
};

const ONLY_A_RUN_SENDS = 'What that SQL step published may be unsent until its next run, so redrive the message first.';

/** Takes up to 100 letters, and reads the store once. */
export async function finishedOf<T extends FailedMessage>(
  access: DlqAccess,
  letters: readonly T[],
): Promise<Map<T, Finished>> {
  const records = await recordsOf(
    access,
    letters.map(({ failure }) => failure && claimOf(failure)),
  );
  return new Map(letters.map((letter, index) => [letter, finishedIn(records[index] as KeyRecord, letter)]));
}

/** Why an edit or a discard needs the operator's word, if it does. */
export function objectionTo(action: keyof typeof CONSEQUENCES, { steps, record }: Finished): Problem | undefined {
  if (steps?.length === 0) return undefined;
  if (steps) {
    const unsent = action === 'discard' && steps.some(isInItsDatabase) ? ` ${ONLY_A_RUN_SENDS}` : '';
    return { text: `It has finished ${stepNames(steps)}. ${CONSEQUENCES[action]}${unsent}`, cause: 'has-steps' };
  }
  const why = record.problem ? `The store could not be read: ${record.problem.text}` : 'The letter does not tell.';
  const applied = action === 'edit' ? ', or have been applied' : '';
  return { text: `It may have finished steps${applied}. ${why}`, cause: 'steps-unknown' };
}

/**
 * For a letter that goes to another consumer than its own. Throws `Unsendable` if that one could repeat what was done.
 * With `force` it returns the same words instead.
 */
export function checkHandover({ steps, record }: Finished, to: string, force = false): string | undefined {
  const isCommitted = record.item !== undefined && record.item.kind !== 'progress';
  if (steps?.length === 0 && !isCommitted && !record.problem) return undefined;
  let past = 'It may have finished steps';
  if (isCommitted) past = 'Its key has been committed';
  else if (steps?.length) past = `It has finished ${stepNames(steps)}`;
  else if (record.problem) past = 'The store could not be read for what it has done';
  const text = `${past}, and ${to} is not known as its consumer's queue. Keys are per consumer, so it could be applied twice.`;
  if (force) return text;
  throw new Unsendable(text, 'could-apply-twice');
}

function finishedIn(record: KeyRecord, letter: FailedMessage): Finished {
  const { place, item, steps = [] } = record;
  if (item?.kind === 'progress' && isBegunBy(letter, item)) {
    return { record, progress: item, steps: steps.filter(hasTakenEffect) };
  }
  if (item && item.kind !== 'progress') return { record, steps: [] };
  // Where the store holds nothing of this message, its item may have expired, which undoes no step.
  const listed = letter.failure?.steps?.filter(hasTakenEffect) ?? [];
  return { record, steps: listed.length > 0 || place || wouldListSteps(letter) ? listed : undefined };
}

function wouldListSteps({ failure, reason, attributes }: FailedMessage): boolean {
  // The redrive policy moves a message with no failure, or with that of an earlier trip.
  if (failure?.reason !== reason || failure.stepsUnknown) return false;
  const edit = editOf(attributes);
  // The consumer lists no steps of a key that it finds taken, though an edited message may have begun them itself.
  if (reason === 'KeyReused') return edit === undefined;
  // A stored key without a key for people is that of an earlier trip.
  if (failure.store.pk !== undefined) return failure.key !== undefined;
  // A message that failed before it had a key has not reached its handler, unless an earlier attempt or body did.
  return failure.key === undefined && failure.attempts <= 1 && !edit?.keptSteps;
}
