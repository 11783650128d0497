import pLimit from 'p-limit';
import { MAX_BATCH_ENTRIES } from '../message/limits.js';
import type { OutboxItem } from '../store/items.js';
import { dispatch, type Outbox } from './dispatch.js';

interface Buffered {
  readonly item: OutboxItem;
  resolve(failure: Error | undefined): void;
}

const LINGER_MS = 20;
// Well short of the time after which the sweeper would send them too.
const LONG_LINGER_MS = 10_000;
// Each dispatch of ten items ends in ten writes at once.
const MAX_DISPATCHES = 5;

/** Gathers the outboxes of a batch's commits, so that ten share a send call. */
export class SendBuffer {
  readonly #outbox: Outbox;
  readonly #full: number;
  readonly #awaited: boolean;
  readonly #limit = pLimit(MAX_DISPATCHES);
  readonly #dispatches: Promise<void>[] = [];
  #buffered: Buffered[] = [];
  #timer: NodeJS.Timeout | undefined;

  /**
   * `lanes` is how many commits can wait at once. If they are `awaited` (FIFO), a part batch always goes after a
   * moment. If not, only the first does; later ones wait longer for company, or for the end of the invocation.
   */
  constructor(outbox: Outbox, lanes: number, awaited: boolean) {
    this.#outbox = outbox;
    this.#full = Math.min(lanes, MAX_BATCH_ENTRIES);
    this.#awaited = awaited;
  }

  /** Resolves to the failure, if some of the item's messages are still unsent. */
  send(item: OutboxItem): Promise<Error | undefined> {
    if (item.outbox.length === 0) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const lingerMs = this.#awaited || this.#dispatches.length === 0 ? LINGER_MS : LONG_LINGER_MS;
      if (this.#buffered.push({ item, resolve }) >= this.#full) this.#flush();
      else this.#timer ??= setTimeout(() => this.#flush(), lingerMs);
    });
  }

  async drain(): Promise<void> {
    this.#flush();
    await Promise.all(this.#dispatches);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const batch = this.#buffered;
    this.#buffered = [];
    if (batch.length === 0) return;
    this.#dispatches.push(
      this.#limit(async () => {
        const failures = await dispatch(
          this.#outbox,
          batch.map(({ item }) => item),
        );
        for (const { item, resolve } of batch) resolve(failures.get(item.pk));
      }),
    );
  }
}
