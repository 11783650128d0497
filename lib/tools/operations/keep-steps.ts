import { editOf } from '../../message/dead-letter.js';
import { hasTakenEffect, keepSteps, readProgress, type StepSummary, summariesOf } from '../../store/progress.js';
import type { CallsPlace } from './calls.js';
import { withKeptSteps } from './edit-trace.js';
import { type FailedMessage, type Finished, objectionTo } from './finished-steps.js';
import { type Problem, problemOf, Unsendable } from './problems.js';
import { stepNames } from './steps.js';

/** How a dead letter is being sent back. */
export interface Intent {
  readonly isEdited: boolean;
  readonly keepSteps?: boolean;
}

export interface Resumed<T> {
  readonly letter: T;
  /** Writes the operator's word to the store. Call it before the send. */
  readonly allow?: () => Promise<void>;
}

/** A letter that goes back as it came resumes its steps anyway, so nothing need be read for it. */
export function dependsOnSteps({ reason, attributes }: FailedMessage, { isEdited, keepSteps }: Intent): boolean {
  return isEdited || (keepSteps === true && (reason === 'StepsChanged' || editOf(attributes) !== undefined));
}

/** What was found, if it has a say in the send. Another consumer has no steps to keep. */
export function stepsAtStake(
  letter: FailedMessage,
  found: Finished | undefined,
  intent: Intent,
  isHome: boolean,
): Finished | undefined {
  return dependsOnSteps(letter, intent) && (isHome || !intent.keepSteps) ? found : undefined;
}

/** The letter as it may go on from its finished steps. Throws `Unsendable` if the operator has not agreed to that. */
export function resume<T extends FailedMessage>(letter: T, finished: Finished, intent: Intent): Resumed<T> {
  const objection = intent.isEdited && !intent.keepSteps && objectionTo('edit', finished);
  if (objection) throw new Unsendable(objection.text, objection.cause);
  if (!intent.keepSteps) return { letter };
  const kept = withKeptSteps(letter, finished);
  if (letter.reason !== 'StepsChanged') return { letter: kept };

  const { progress, record } = finished;
  const { place, problem } = record;
  if (!place) {
    const text = `Its steps can be kept only in its store, which could not be read. ${problem?.text ?? ''}`.trim();
    throw new Unsendable(text, problem ? problem.cause : 'store-not-named');
  }
  return { letter: kept, allow: progress && (() => allowPassingBy(place, progress.revision)) };
}

/** A second copy of the letter may have moved the revision on. If new steps have, the consumer stops at them again. */
async function allowPassingBy({ store, pk }: CallsPlace, revision: number): Promise<void> {
  await keepSteps(store, pk, revision).catch((error) => {
    const { text, cause } = problemOf(error);
    throw new Unsendable(text, cause);
  });
}

/** Why a letter that is sent back without the operator's word on its steps is likely to return. */
export function warningOf(
  { reason, attributes }: FailedMessage,
  { steps = [], progress }: Finished,
): Problem | undefined {
  if (steps.length === 0) return undefined;
  if (reason === 'StepsChanged') {
    return { text: `It comes back unless the handler asks for ${stepNames(steps)}.`, cause: 'steps-changed' };
  }
  if (reason !== 'KeyReused' || !progress || !editOf(attributes)) return undefined;
  return { text: `It comes back, since it was edited after it had finished ${stepNames(steps)}.`, cause: 'has-steps' };
}

/** The finished steps under a key, for a message or a producer's transaction that has no dead letter. */
export async function findFinished({ store, pk }: CallsPlace): Promise<{ steps: StepSummary[]; revision: number }> {
  const item = await store.read(pk);
  if (item?.kind !== 'progress') throw new Error('Its key has been committed, so there are no steps left to keep.');
  const steps = summariesOf(await readProgress(store, item)).filter(hasTakenEffect);
  if (steps.length === 0) throw new Error('No step under its key has finished.');
  return { steps, revision: item.revision };
}

/** Lets the handler pass by the steps that the operator saw, and no later ones. */
export async function letPassBy({ store, pk }: CallsPlace, { revision }: { revision: number }): Promise<void> {
  if (!(await keepSteps(store, pk, revision)))
    throw new Error('Its steps have changed meanwhile. Look at them afresh.');
}
