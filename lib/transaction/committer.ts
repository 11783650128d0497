import { type CommittedItem, decodeItem } from '../store/items.js';
import type { Store } from '../store/store.js';
import { MAX_REQUESTS } from '../support/clients.js';
import { OnceError } from '../support/errors.js';
import { type Deadline, deadlineReached, jitteredBackoff, sleep } from '../support/time.js';
import type { Commit } from './assemble.js';
import { plan } from './planner.js';
import type { Reply } from './reply.js';
import { requestCommit } from './request.js';
import { WaitingRoom } from './waiting-room.js';

interface Waiting extends Commit {
  cohort: number;
  contentions: number;
  unknowns: number;
  lastError?: Error;
  resolve(result: CommittedItem | 'stale'): void;
  reject(error: unknown): void;
}

// Each try already holds the SDK's own retries.
const MAX_UNKNOWNS = 2;

export function contentionPause(round: number): Promise<void> {
  return sleep(jitteredBackoff(round, 25, 1000));
}

/** Commits the messages of one batch, so that those that share an item never race each other. */
export class Committer {
  /** Transactions that met a conflict, a throttle or a changed read. */
  conflicts = 0;
  readonly #waiting = new WaitingRoom<Waiting>();
  readonly #busy = new Set<string>();
  #inFlight = 0;
  #cohorts = 0;
  #planScheduled = false;

  constructor(
    private readonly store: Store,
    private readonly stop: Deadline,
    private readonly pack: boolean,
  ) {
    stop.signal.addEventListener('abort', () => this.#startTransactions());
  }

  /** Resolves to the record that is stored under this key, ours or a rival's, or to 'stale' if a read has changed. */
  commit({ dedup, actions }: Commit): Promise<CommittedItem | 'stale'> {
    return new Promise((resolve, reject) => {
      this.#enqueue({ dedup, actions, cohort: 0, contentions: 0, unknowns: 0, resolve, reject });
    });
  }

  #enqueue(work: Waiting): void {
    this.#waiting.add(work);
    this.#schedulePlan();
  }

  /** One turn of the event loop lets every handler that is ready stage first, and waits for none that is not. */
  #schedulePlan(): void {
    if (this.#planScheduled || !this.#waiting.hasReady) return;
    this.#planScheduled = true;
    setImmediate(() => {
      this.#planScheduled = false;
      this.#startTransactions();
    });
  }

  #startTransactions(): void {
    if (this.stop.passed) {
      for (const work of this.#waiting.takeAll()) work.reject(work.lastError ?? deadlineReached());
      return;
    }
    const slots = MAX_REQUESTS - this.#inFlight;
    if (slots === 0) return;
    const transactions = plan(this.#waiting.window(this.#busy), slots, this.pack);
    for (const members of transactions) void this.#run(members);
    // The window has moved, and may now show more.
    if (transactions.length > 0) this.#schedulePlan();
  }

  async #run(members: readonly Waiting[]): Promise<void> {
    const items = members.flatMap(({ actions }) => actions.map(({ item }) => item));
    for (const member of members) this.#waiting.remove(member);
    for (const item of items) this.#busy.add(item);
    this.#inFlight++;
    const replies = await requestCommit(this.store, members);
    this.#inFlight--;
    for (const item of items) if (this.#busy.delete(item)) this.#waiting.wake(item);
    this.#schedulePlan();

    if (replies.some(({ kind }) => kind === 'contended' || kind === 'stale')) this.conflicts++;
    this.#halve(members.filter((_, at) => replies[at]?.kind === 'split'));
    // One pause for all, so that increments that were summed are summed again.
    let pause: Promise<void> | undefined;
    const pauseOnce = (round: number): Promise<void> => {
      pause ??= this.stop.race(contentionPause(round)).catch(() => {});
      return pause;
    };
    members.forEach((member, at) => {
      this.#follow(member, replies[at] as Reply, pauseOnce).catch(member.reject);
    });
  }

  #halve(works: readonly Waiting[]): void {
    const [first, second] = [++this.#cohorts, ++this.#cohorts];
    works.forEach((work, at) => {
      work.cohort = at < works.length / 2 ? first : second;
    });
  }

  async #follow(work: Waiting, reply: Reply, pause: (round: number) => Promise<void>): Promise<void> {
    switch (reply.kind) {
      case 'committed':
        return work.resolve(work.dedup);
      case 'stale':
        return work.resolve('stale');
      case 'failed':
        throw reply.error;
      case 'recorded': {
        const stored = reply.stored
          ? decodeItem<CommittedItem>(reply.stored)
          : await this.store.read<CommittedItem>(work.dedup.pk);
        if (stored) return work.resolve(stored);
        throw new OnceError('Contended', 'The dedup record expired during the commit.');
      }
      case 'unknown':
        // Sending it again cannot apply it twice: only one of the two can write the dedup record.
        if (++work.unknowns >= MAX_UNKNOWNS) throw reply.error;
        work.lastError = reply.error;
        await pause(work.unknowns);
        return this.#enqueue(work);
      case 'contended':
        if (work.unknowns === 0) work.lastError = reply.error;
        await pause(++work.contentions);
        return this.#enqueue(work);
      case 'split':
      case 'resend':
        return this.#enqueue(work);
    }
  }
}
