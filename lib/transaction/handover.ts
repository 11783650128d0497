import type { Step } from '../store/items.js';
import type { Journal } from './journal.js';

interface Pending {
  readonly kind: Step['kind'];
  readonly handed: Promise<unknown>;
  rank?: number;
}

/**
 * Gives a handler its results and answers in one order, which is on record, so that a replay takes the way of the first
 * run. Otherwise an unfinished branch could reach a limiter first, and keep the finished ones from being asked for.
 */
export class Handover {
  /** The parts that have been asked for, and whose ending the handler has not got yet. */
  readonly #pending = new Map<string, Pending>();

  constructor(private readonly journal: Journal) {}

  expect(kind: Step['kind'], name: string, handed: Promise<unknown>): void {
    if (this.#pending.has(name)) return;
    this.#pending.set(name, { kind, handed: Promise.allSettled([handed]).then(() => this.#pending.delete(name)) });
  }

  /** For a part that has ended. Resolves to its rank, once those before it have been handed over. */
  async turnOf(kind: Step['kind'], name: string): Promise<number> {
    const rank = this.journal.rankOf(kind, name) ?? (await this.journal.rank(kind, name));
    const own = this.#pending.get(name);
    if (own) own.rank = rank;
    for (;;) {
      // All that the handler does at once with an earlier ending comes before this.
      await new Promise((resolve) => process.nextTick(resolve));
      const ahead = this.#lastBefore(rank);
      if (!ahead) return rank;
      await ahead;
    }
  }

  #lastBefore(limit: number): Promise<unknown> | undefined {
    let last: { readonly handed: Promise<unknown>; readonly rank: number } | undefined;
    for (const [name, { kind, handed, rank = this.journal.rankOf(kind, name) }] of this.#pending)
      if (rank !== undefined && rank < limit && rank > (last?.rank ?? -1)) last = { handed, rank };
    return last?.handed;
  }
}
