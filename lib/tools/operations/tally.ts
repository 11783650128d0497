import { unseenProblem } from './browse.js';
import { type Remedies, withRemedy } from './problems.js';
import type { Verdict } from './redrive.js';
import type { ScanResult } from './scan.js';

/** One line of a report. `incomplete` means that part of the job is not done. */
export interface Remark {
  readonly text: string;
  readonly incomplete: boolean;
}

const MOST_NAMED = 5;
const MOST_SENTENCES = 20;

/** Adds a redrive's verdicts up into the sentences that the terminal and the page both show. */
export class Tally {
  /** How many moved, or would. */
  moving = 0;
  readonly #sentences = new Map<string, { ids: string[]; count: number; incomplete: boolean }>();

  constructor(
    private readonly remedies: Remedies,
    private readonly nameOf = ({ id }: Verdict): string => id,
  ) {}

  add(verdict: Verdict): void {
    if (verdict.outcome === 'stays') {
      this.#count(`not moved. ${withRemedy(verdict.why, this.remedies)}`, this.nameOf(verdict), true);
      return;
    }
    this.moving++;
    this.#count(`${verdict.outcome === 'moved' ? 'moved' : 'would move'} to ${verdict.to}.`);
    if (verdict.outcome === 'moved') return;
    const { state, differences, steps = [], problem } = verdict;
    if (problem)
      this.#count(
        `not checked for an earlier commit, which the consumer does anyway. ${withRemedy(problem, this.remedies)}`,
      );
    if (steps.some((step) => step.state === 'done')) this.#count('would resume after the steps that are done.');
    if (steps.some((step) => step.state === 'unknown')) {
      this.#count(
        'with a call of unknown outcome, which its ifUnknown decides unless you settle it first.',
        this.nameOf(verdict),
      );
    }
    if (state === 'committed') this.#count('already committed, which the consumer would drop as duplicates.');
    if (state === 'other-payload') {
      this.#count(
        `already committed with another ${differences?.join(' and ')}: KeyReused, or applied anew if edited to another key.`,
        this.nameOf(verdict),
      );
    }
  }

  remarks(): Remark[] {
    return [...this.#sentences]
      .map(([sentence, { ids, count, incomplete }]) => {
        const named = ids.length > 0 ? ` [${ids.join(', ')}${count > ids.length ? ', …' : ''}]` : '';
        return { text: `${count} ${sentence}${named}`, incomplete };
      })
      .sort((a, b) => Number(a.incomplete) - Number(b.incomplete));
  }

  #count(text: string, id?: string, incomplete = false): void {
    // Each FIFO group that stays has a sentence of its own.
    const isOneTooMany = incomplete && this.#sentences.size >= MOST_SENTENCES && !this.#sentences.has(text);
    const sentence = isOneTooMany ? 'more not moved, for other reasons or in other groups.' : text;
    const entry = this.#sentences.get(sentence) ?? { ids: [], count: 0, incomplete };
    this.#sentences.set(sentence, entry);
    entry.count++;
    if (id && entry.ids.length < MOST_NAMED) entry.ids.push(id);
  }
}

/** What a scan left undone. */
export function leftovers(result: ScanResult, remedies: Remedies): Remark[] {
  const { missing, undeleted, late, blocked = [] } = result;
  const unseen = unseenProblem(result);
  const named = `${missing.slice(0, MOST_NAMED).join(', ')}${missing.length > MOST_NAMED ? ', …' : ''}`;
  const undone = [
    missing.length > 0 && `${missing.length} not found. [${named}]`,
    undeleted > 0 && `${undeleted} could not be deleted from the DLQ. Running this again is safe.`,
    ...blocked.slice(0, MOST_NAMED),
    unseen && withRemedy(unseen, remedies),
  ].flatMap((text) => (text ? [{ text, incomplete: true }] : []));
  const arrivals = { text: `${late} arrived or came back meanwhile, and stayed in the DLQ.`, incomplete: false };
  return late > 0 ? [...undone, arrivals] : undone;
}
