/**
 * Handlers of a batch that read one item do so in turn, each after the last one's commit. Otherwise all but one
 * would read a value about to change, and pay for a cancelled transaction. Turns only save work: the guard is
 * what makes a read safe.
 */
export class ReadTurns {
  readonly #last = new Map<string, Promise<void>>();

  /** Resolves, when the turn comes, to the function that ends it. */
  take(item: string): Promise<() => void> {
    const previous = this.#last.get(item) ?? Promise.resolve();
    return new Promise((begin) => {
      this.#last.set(
        item,
        previous.then(() => new Promise<void>((end) => begin(end))),
      );
    });
  }
}
