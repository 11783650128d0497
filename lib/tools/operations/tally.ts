import { unseenText } from './browse.js';
import type { Verdict } from './redrive.js';
import type { ScanResult } from './scan.js';

/** One line of a report. A `problem` means that part of the job is not done. */
export interface Remark {
  readonly text: string;
  readonly problem: boolean;
}

const MOST_NAMED = 5;

/** Adds a redrive's verdicts up into the sentences that the terminal and the page both show. */
export class Tally {
  /** How many moved, or would. */
  moving = 0;
  readonly #sentences = new Map<string, { ids: string[]; count: number; problem: boolean }>();

  add(verdict: Verdict): void {
    if (verdict.outcome === 'stays') {
      this.#count(`not moved. ${verdict.why}`, verdict.id, true);
      return;
    }
    this.moving++;
    this.#count(`${verdict.outcome === 'moved' ? 'moved' : 'would move'} to ${verdict.to}.`);
    const state = verdict.outcome === 'would-move' && verdict.state;
    if (state === 'committed') this.#count('already committed, which the consumer would drop as duplicates.');
    if (state === 'other-payload') {
      this.#count(
        'already committed with another payload: KeyReused, or applied anew if edited to another key.',
        verdict.id,
      );
    }
  }

  remarks(): Remark[] {
    return [...this.#sentences]
      .map(([sentence, { ids, count, problem }]) => {
        const named = ids.length > 0 ? ` [${ids.join(', ')}${count > ids.length ? ', …' : ''}]` : '';
        return { text: `${count} ${sentence}${named}`, problem };
      })
      .sort((a, b) => Number(a.problem) - Number(b.problem));
  }

  #count(sentence: string, id?: string, problem = false): void {
    const entry = this.#sentences.get(sentence) ?? { ids: [], count: 0, problem };
    this.#sentences.set(sentence, entry);
    entry.count++;
    if (id && entry.ids.length < MOST_NAMED) entry.ids.push(id);
  }
}

/** What a scan left undone. */
export function leftovers(result: ScanResult): Remark[] {
  const { missing, undeleted, late } = result;
  const named = `${missing.slice(0, MOST_NAMED).join(', ')}${missing.length > MOST_NAMED ? ', …' : ''}`;
  const problems = [
    missing.length > 0 && `${missing.length} not found. [${named}]`,
    undeleted > 0 && `${undeleted} could not be deleted from the DLQ. Running this again is safe.`,
    unseenText(result),
  ].flatMap((text) => (text ? [{ text, problem: true }] : []));
  const arrivals = { text: `${late} arrived or came back meanwhile, and stayed in the DLQ.`, problem: false };
  return late > 0 ? [...problems, arrivals] : problems;
}
