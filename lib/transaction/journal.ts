import {
  type CommittedItem,
  type Identity,
  type KeyItem,
  type ProgressItem,
  type Step,
  writtenNow,
} from '../store/items.js';
import { type Firing, isWithdrawn } from '../store/named-timers.js';
import { hasTakenEffect } from '../store/progress.js';
import { hasEnded, StepLog } from '../store/step-log.js';
import type { Store } from '../store/store.js';
import { OnceError, toError } from '../support/errors.js';
import { contentionPause } from './dynamodb/committer.js';

const MAX_WRITE_ROUNDS = 12;

/**
 * One message's steps, as this process knows them. Every write names the one that it replaces, and so does the
 * commit. So a copy of the message that has missed anything can write nothing until it has caught up.
 */
export class Journal {
  /** Rises whenever the item turns out to hold what the run has missed, mostly a write by someone else. */
  overtakes = 0;
  /** The record of a copy that has committed meanwhile. */
  committed: CommittedItem | undefined;
  readonly #log: StepLog;
  readonly #ownWrites = new Set<string>();
  readonly #deferred = new Map<string, Step>();
  #isOwner = true;
  #lastRankBetweenWrites = 0;
  #lastTurn: Promise<unknown> | undefined;

  constructor(
    private readonly store: Store,
    readonly identity: Identity,
    readonly fired?: Firing,
  ) {
    this.#log = new StepLog(store);
  }

  get item(): ProgressItem | undefined {
    return this.#log.item;
  }

  get steps(): Step[] {
    return [...this.#log.steps.values()];
  }

  get stepsThatTookEffect(): number {
    return this.steps.filter(hasTakenEffect).length;
  }

  /** The timer that sent the message, as long as a cancel can still win over it. The first effect decides. */
  get firing(): Firing | undefined {
    return this.fired && !this.#wonBy.includes(this.fired.id) ? this.fired : undefined;
  }

  /** A timer that was moved shares its key with its successor, whose steps are no win of its own. */
  get #wonBy(): readonly string[] {
    const wonBy = this.item?.wonBy;
    if (wonBy) for (const step of this.#log.steps.values()) if (hasTakenEffect(step)) return wonBy;
    return [];
  }

  /** No copy can begin anything once the timer is withdrawn, so a look at the steps after that is conclusive. */
  async throwIfWithdrawn(refresh = () => this.refresh()): Promise<void> {
    const { firing } = this;
    if (!firing || !(await isWithdrawn(this.store, firing))) return;
    await refresh();
    if (this.firing) throw new OnceError('Withdrawn', 'The timer that sent this message was cancelled or replaced.');
  }

  find(name: string): Step | undefined {
    return this.#log.steps.get(name);
  }

  newWriteId(): string {
    const writeId = crypto.randomUUID();
    this.#ownWrites.add(writeId);
    return writeId;
  }

  /** For a write that was given up. If it lands after all, that is news like a rival's write. */
  disown(writeId: string): void {
    this.#ownWrites.delete(writeId);
  }

  /** The next write gives the steps this message's fingerprint, so that after an edit the old body cannot go on. */
  claim(): void {
    this.#isOwner = true;
  }

  /** For an entry that is worth no write of its own. It goes with the next, unless another copy writes first. */
  defer(step: Step): void {
    this.#deferred.set(step.name, { rank: this.#deferred.get(step.name)?.rank, ...step });
  }

  /** Undefined for a part that has not ended, or has no rank yet. Format 2 kept none, so its endings all come first. */
  rankOf(kind: Step['kind'], name: string): number | undefined {
    const recorded = this.find(name);
    if (recorded?.kind === kind && hasEnded(recorded)) return recorded.rank ?? 0;
    return this.#deferred.get(name)?.rank;
  }

  /** For an ending that is not on record yet. It gets its rank between two writes, so that none under way is ahead of it. */
  rank(kind: Step['kind'], name: string): Promise<number> {
    return this.inTurn(async () => {
      const rank = this.rankOf(kind, name) ?? this.#log.nextRank();
      this.#lastRankBetweenWrites = Math.max(this.#lastRankBetweenWrites, rank);
      const deferred = this.#deferred.get(name);
      if (deferred && hasEnded(deferred)) this.defer({ ...deferred, rank });
      return rank;
    });
  }

  /** For a run that will not commit, whose finished steps should still show as finished. */
  async flush(): Promise<void> {
    const isNews = ({ name, state }: Step): boolean => state === 'done' && this.find(name)?.state !== 'done';
    await this.write(() => ([...this.#deferred.values()].some(isNews) ? [] : undefined));
  }

  /** Writers take turns, since each would otherwise fail the condition of all the others. */
  inTurn<T>(write: () => Promise<T>): Promise<T> {
    const turn = Promise.allSettled([this.#lastTurn]).then(write);
    this.#lastTurn = turn;
    return turn;
  }

  /** The item to store next. Call it in turn. */
  nextItem(entries: readonly Step[], writeId: string): Promise<ProgressItem> {
    const { item, identity } = this;
    for (const { name, state } of this.#deferred.values()) {
      const recorded = this.find(name);
      if (recorded && (state === 'not-made' || recorded.state === 'done')) this.#deferred.delete(name);
    }
    const own = writtenNow(identity, writeId);
    const base =
      item && (this.#isOwner ? { ...own, createdAt: item.createdAt, kept: item.kept } : { ...item, writeId });
    const winner = entries.some(hasTakenEffect) ? this.firing : undefined;
    const wonBy = winner ? [...this.#wonBy, winner.id] : item?.wonBy;
    return this.#log.next({ ...(base ?? own), wonBy }, [...this.#deferred.values(), ...entries]);
  }

  /** Takes what the store holds for the truth. Call it in turn, or while no run is under way. */
  async adopt(stored: KeyItem | undefined): Promise<void> {
    if (!stored || (stored.kind === 'progress' && stored.revision <= (this.item?.revision ?? 0))) return;
    const isOutOfOrder = stored.kind === 'progress' && stored.steps.some((step) => this.#comesTooLate(step));
    if (stored.kind === 'progress') await this.#log.load(stored);
    else this.committed = stored;
    const isOwn = this.#ownWrites.has(stored.writeId);
    if (!isOwn || isOutOfOrder) this.overtakes++;
    if (isOwn) return;
    this.#isOwner = false;
    this.#deferred.clear();
  }

  refresh(): Promise<void> {
    return this.inTurn(() => this.#refresh());
  }

  /** One plain write, unless another comes between. `entries` is asked again then, and may give nothing to leave it. */
  write(entries: () => readonly Step[] | undefined): Promise<void> {
    return this.inTurn(async () => {
      for (let round = 1; round <= MAX_WRITE_ROUNDS; round++) {
        const changes = this.committed ? undefined : entries();
        if (!changes) return;
        const next = await this.nextItem(changes, this.newWriteId());
        try {
          const firing = changes.some(hasTakenEffect) ? this.firing : undefined;
          if (await this.#log.replaceWith(next, firing)) return await this.adopt(next);
          await this.#refresh();
          if (firing) await this.throwIfWithdrawn(() => this.#refresh());
        } catch (thrown) {
          if (/^Transaction(Conflict|Canceled)Exception$/.test(toError(thrown).name)) await contentionPause(round);
          else if (await this.#hasLanded(next)) return;
          else throw thrown;
        }
      }
      throw new OnceError('Contended', "The record of this message's steps kept changing.");
    });
  }

  /** Only the reply may have been lost, and a start that stayed on record would make an unknown call of one never made. */
  async #hasLanded({ writeId }: ProgressItem): Promise<boolean> {
    await this.#refresh().catch(() => {});
    return this.item?.writeId === writeId;
  }

  /** A step's commit that has landed unheard may rank ahead of an ending that the handler has got meanwhile. */
  #comesTooLate({ name, kind, state, rank = 0 }: Step): boolean {
    return (
      kind === 'step' && state === 'done' && rank < this.#lastRankBetweenWrites && this.find(name)?.state !== 'done'
    );
  }

  async #refresh(): Promise<void> {
    await this.adopt(await this.store.read<KeyItem>(this.identity.pk));
  }
}
