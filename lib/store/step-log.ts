import { OnceError } from '../support/errors.js';
import { chunks, sum } from '../support/lists.js';
import { encodeValues } from './encoding.js';
import { itemBytes } from './item-size.js';
import { expiry, type PageItem, type ProgressItem, type Step } from './items.js';
import { halfQueue, ownerOf, pageKey, shardOf } from './keys.js';
import { type Firing, mayFire } from './named-timers.js';
import { MAX_RESULT_BYTES } from './results.js';
import type { Store } from './store.js';

const LONGEST_TAIL_BYTES = 1024;
// A page outlives its progress item by this much, so that most writes of that item need not renew it.
export const SPARE_SECONDS = 86_400;

/**
 * The steps of one key, as a log in which a later entry replaces an earlier one of its name. The progress item holds
 * only the tail, and points to a chain of pages that never change. So a write costs the same however many steps came
 * before it, and one condition on that item still covers them all.
 */
export class StepLog {
  item: ProgressItem | undefined;
  /** In the order in which they were first recorded. */
  readonly steps = new Map<string, Step>();
  /** Those that wait for a producer's checker. */
  readonly unchecked = new Map<string, Step>();
  readonly #pages = new Map<string, PageItem>();
  readonly #written = new Map<string, PageItem>();
  #pagesLastUntil = Number.POSITIVE_INFINITY;
  #lastRank = 0;

  constructor(private readonly store: Store) {}

  /** Catches up with a later revision of the item. */
  async load(item: ProgressItem): Promise<this> {
    const unread: PageItem[] = [];
    for (let pk = item.page; pk && !this.#pages.has(pk); pk = unread.at(-1)?.page) unread.push(await this.#read(pk));
    for (const page of unread.reverse()) {
      this.#pages.set(page.pk, page);
      this.#pagesLastUntil = Math.min(this.#pagesLastUntil, page.expiresAt);
    }
    this.item = { ...item, steps: item.steps.map((step) => withTimes(step, item)) };
    for (const step of [...unread, this.item].flatMap(({ steps }) => steps)) {
      this.steps.set(step.name, step);
      this.#lastRank = Math.max(this.#lastRank, step.rank ?? 0);
      if (step.check) this.unchecked.set(step.name, step);
      else this.unchecked.delete(step.name);
    }
    return this;
  }

  nextRank(): number {
    return ++this.#lastRank;
  }

  /** The next revision of `base`, with these entries. Its pages are stored, and count once the caller has stored it. */
  async next(
    base: Omit<ProgressItem, 'kind' | 'revision' | 'steps' | 'expiresAt'>,
    changes: readonly Step[],
  ): Promise<ProgressItem> {
    const revision = (this.item?.revision ?? 0) + 1;
    const ranked = changes.map((step) => (hasEnded(step) ? { ...step, rank: step.rank ?? this.nextRank() } : step));
    const entries = base.kept ? ranked.map((step) => ({ ...step, revision })) : ranked;
    const expiresAt = expiry(base.retentionSeconds);
    const pageExpiresAt = expiresAt + SPARE_SECONDS;
    if (this.#pagesLastUntil < expiresAt) {
      for (const page of this.#pages.values()) await this.store.put({ ...page, expiresAt: pageExpiresAt });
      this.#pagesLastUntil = pageExpiresAt;
    }

    const last = entries.slice(-1);
    let earlier = merged([...(this.item?.steps ?? []), ...entries.slice(0, -1)]);
    let page = this.item?.page;
    if (sum(earlier, (step) => (step.name === last[0]?.name ? 0 : bytesOf(step))) > LONGEST_TAIL_BYTES) {
      for (const steps of chunks(earlier, Number.POSITIVE_INFINITY, MAX_RESULT_BYTES, bytesOf)) {
        const written: PageItem = { kind: 'page', pk: pageKey(base.pk), page, steps, expiresAt: pageExpiresAt };
        await this.store.put(written);
        this.#written.set(written.pk, written);
        page = written.pk;
      }
      earlier = [];
    }
    const checkTimes = merged([...this.unchecked.values(), ...entries]).flatMap(({ check }) => check?.at ?? []);
    const isDue = checkTimes.length > 0;
    const dueShard = isDue ? shardOf(halfQueue(ownerOf(base.pk)), base.pk) : undefined;
    const due = {
      dueShard,
      dueAt: isDue ? Math.min(...checkTimes) : undefined,
      expiresAt: isDue ? undefined : expiresAt,
    };
    return { ...base, ...due, kind: 'progress', revision, page, steps: merged([...earlier, ...last]) };
  }

  /**
   * Each write names the one that it replaces, so none is lost. Resolves to false if another came between, or if
   * `firing` has been withdrawn.
   */
  replaceWith(next: ProgressItem, firing?: Firing): Promise<boolean> {
    const replaces = this.item?.writeId;
    // Our own id is there if the SDK has repeated a request that had landed.
    const condition = replaces ? '#writeId IN (:replaces, :own)' : 'attribute_not_exists(#pk) OR #writeId = :own';
    const check = firing && { pk: firing.pk, ...mayFire(firing) };
    return this.store.put(next, { condition, values: { ':replaces': replaces, ':own': next.writeId } }, check);
  }

  async #read(pk: string): Promise<PageItem> {
    const page = this.#written.get(pk) ?? (await this.store.read<PageItem>(pk));
    if (page) return page;
    throw new OnceError(
      'CallOutcomeUnknown',
      `A part of the record of this key's steps (${pk}) has expired or was deleted, so what they did is unknown.`,
    );
  }
}

/**
 * Whether an operator has let the handler pass a step by. `kept` is the revision that holds that word. An entry that
 * was written after it bears its own revision, since the operator has not seen it.
 */
export function isKept({ revision = 0 }: Step & { readonly revision?: number }, kept = 0): boolean {
  return revision < kept;
}

export function hasEnded({ state }: Step): boolean {
  return state === 'done' || state === 'threw';
}

function merged(steps: readonly Step[]): Step[] {
  return [...new Map(steps.map((step) => [step.name, step])).values()];
}

function bytesOf(step: Step): number {
  return itemBytes(encodeValues(step));
}

/** Format 2 kept no start of a call, only `until`, ten seconds after we lost sight of it. Each bound errs safely. */
function withTimes({ until, ...step }: Step & { readonly until?: number }, item: ProgressItem): Step {
  if (step.startedAt !== undefined || (step.state !== 'running' && step.state !== 'unknown')) return step;
  const lastWriteAt = 1000 * ((item.expiresAt as number) - item.retentionSeconds);
  const lostAt = until === undefined ? lastWriteAt : until - 10_000;
  return { ...step, firstStartedAt: item.createdAt, startedAt: Math.min(lostAt, lastWriteAt), lostAt };
}
