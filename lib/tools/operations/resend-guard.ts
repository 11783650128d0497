import { editKeys, type Versioned, versionOf } from '../../keeper/versions.js';
import { claimOf } from '../../keeper/watch.js';
import { fateKey } from '../../store/fates.js';
import { DEFAULT_RETENTION_SECONDS, type EditItem, expiry, type KeyItem } from '../../store/items.js';
import { scopeOf } from '../../store/keys.js';
import { firingOf, hasWon, isWithdrawn } from '../../store/named-timers.js';
import type { Store } from '../../store/store.js';
import { within } from '../../support/time.js';
import type { DlqAccess } from './access.js';
import { commitIn, placeOf, THROTTLED } from './committed.js';
import type { Destination } from './destinations.js';
import { checkHandover, type FailedMessage, type Finished } from './finished-steps.js';
import { problemOf, Unsendable } from './problems.js';
import { type Queue, regionOf } from './queue.js';
import { STORE_PATIENCE_MS } from './recorder.js';
import type { Remark } from './result.js';
import type { Sender, SendReply, SendRequest } from './sender.js';

/** A dead letter, or a line of an export. The `checksum` of a line is the version that it was exported in. */
type Guarded = FailedMessage & Versioned & { readonly id?: string; readonly checksum?: string };

/** The version that replaces a letter, and what was on record before under each of that letter's keys. */
export interface NewEdit {
  readonly version: string;
  readonly earlier: readonly { readonly pk: string; readonly version?: string }[];
}

/** What the store says of a letter's earlier sends. */
interface Past {
  readonly version: string;
  readonly edits: NewEdit['earlier'];
  readonly wasSent: boolean;
  readonly isRead: boolean;
}

export type Pasts = ReadonlyMap<Guarded, Past>;

const WITHDRAWN =
  'The timer that sent it has been cancelled or scheduled again since, so the consumer would ignore it.';
const REPLACED =
  'An edit of it may have been sent, perhaps through a duplicate. If that edit has arrived, go on with it and discard this version. If not, repeat it. Anything else could be applied twice.';
const APPLIED = 'It has been applied as it was, so an edit under another key would apply it twice.';
const SENT =
  'It has been sent back as it was, so an edit under another key could apply it twice. If it came back, mend its new dead letter.';
const UNCHECKED = 'Only its store can tell whether this edit could apply it twice.';

/**
 * Asks the store what has happened to a dead letter that its consumer cannot make good. If the store cannot say, an edit
 * is refused. A letter that is unchanged goes, and `problem` says so.
 */
export class ResendGuard {
  /** Why the store was not heard, if it was not. */
  problem: string | undefined;
  #isSilent = false;

  constructor(
    private readonly access: DlqAccess,
    private readonly force = false,
  ) {}

  /** Takes up to 30 letters, and reads the store once. */
  async pastsOf<T extends Guarded>(letters: readonly T[], isEdited: (letter: T) => boolean): Promise<Pasts> {
    const wanted = letters.map((letter) => {
      const version = letter.checksum ?? versionOf(letter);
      const fate = letter.id !== undefined && isEdited(letter) ? [fateKey(letter.id)] : [];
      return { letter, version, keys: editKeys(version, letter.failure), fate };
    });
    const all = [...new Set(wanted.flatMap(({ keys, fate }) => [...keys, ...fate]))];
    const found = all.length > 0 ? await this.#ask((store) => store.lookUp(all)) : undefined;
    if (found && found.size < all.length) this.problem ??= THROTTLED.text;
    return new Map(
      wanted.map(({ letter, version, keys, fate }): [T, Past] => {
        // Nothing shows that a letter without our failure has a store at all.
        const hasStore = this.access.store !== undefined || letter.failure !== undefined;
        if (hasStore && !this.access.store) this.problem ??= 'No store was named, by its stack or its table.';
        const edits = keys.map((pk) => ({ pk, version: found?.get(pk)?.version?.S }));
        const wasSent = fate.some((pk) => found?.get(pk)?.state?.S === 'redriven');
        const isRead = !hasStore || [...keys, ...fate].every((pk) => found?.has(pk));
        return [letter, { version, edits, wasSent, isRead }];
      }),
    );
  }

  /**
   * Throws `Unsendable` if the letter, or its edit, could be applied twice there or would be ignored. With `force` it
   * gives the words of the first kind as `risk`.
   */
  async check(
    letter: Guarded,
    { queue, isHome }: Destination,
    { pasts, found = { record: {} }, edited }: { pasts: Pasts; found?: Finished; edited?: Versioned },
  ): Promise<{ edit?: NewEdit; risk?: string }> {
    if (isHome) await this.#checkTimer(letter, queue);
    const handover = isHome ? undefined : checkHandover(found, queue.name, this.force);
    const past = pasts.get(letter) as Past;
    const edit = edited && { version: versionOf(edited), earlier: past.edits };
    const risk = this.#riskOf(letter, past, found, edit?.version);
    if (risk && !this.force) throw new Unsendable(risk, 'could-apply-twice');
    return { edit, risk: risk ?? handover };
  }

  /** Puts edits on record ahead of their sends, and takes back those that SQS has surely not taken. */
  async send<P extends SendRequest & { readonly edit?: NewEdit }>(
    sender: Sender,
    requests: readonly P[],
    settled: (request: P, reply: SendReply) => void,
  ): Promise<void> {
    const unsent = new Set(requests.flatMap(({ edit }) => edit ?? []));
    await this.#record([...unsent].flatMap(({ version, earlier }) => earlier.map(({ pk }) => ({ pk, version }))));
    try {
      await sender.send(requests, (request, reply) => {
        if (request.edit && (reply.error === undefined || reply.maybeSent)) unsent.delete(request.edit);
        settled(request, reply);
      });
    } finally {
      await this.#record([...unsent].flatMap(({ earlier }) => earlier));
    }
  }

  #riskOf(letter: Guarded, past: Past, { record }: Finished, newVersion: string | undefined): string | undefined {
    const onRecord = past.edits.flatMap(({ version }) => version ?? []);
    // An edit that has kept its key and fingerprint finds itself on record when it comes back.
    if (onRecord.some((version) => version !== past.version && version !== newVersion)) return REPLACED;
    if (newVersion === undefined || onRecord.includes(newVersion)) return undefined;
    if (!past.isRead || record.problem) return `${UNCHECKED} ${record.problem?.text ?? this.problem}`;
    if (commitIn(record, letter).state === 'committed') return APPLIED;
    return past.wasSent ? SENT : undefined;
  }

  /** The consumer would ignore a withdrawn timer's message, and so destroy it. */
  async #checkTimer(letter: Guarded, queue: Queue): Promise<void> {
    // Only its key can tell whether it has won by a step.
    const place = placeOf(this.access, letter.failure && claimOf(letter.failure));
    const firing =
      place && firingOf(scopeOf('', regionOf(queue.arn) ?? '', place.store.tableName), letter.body, letter.attributes);
    if (!firing || this.force) return;
    const isLost = await this.#ask(async (store) => {
      if (!(await isWithdrawn(store, firing))) return false;
      const item = await store.read<KeyItem>(place.pk);
      return !hasWon(firing, item) && commitIn({ place, item }, letter).state !== 'committed';
    });
    if (isLost) throw new Unsendable(WITHDRAWN, 'timer-withdrawn');
  }

  async #record(edits: NewEdit['earlier']): Promise<void> {
    const expiresAt = expiry(this.access.consumer.retentionSeconds ?? DEFAULT_RETENTION_SECONDS);
    const items = edits.map((edit): EditItem => ({ kind: 'edit', ...edit, expiresAt }));
    await Promise.all(items.map((item) => this.#ask((store) => store.put(item))));
  }

  /** A store that has been silent is not asked again, so it costs one timeout. */
  async #ask<T>(request: (store: Store) => Promise<T>): Promise<T | undefined> {
    const { store } = this.access;
    if (!store || this.#isSilent) return undefined;
    return within(STORE_PATIENCE_MS, () => request(store)).catch((error) => {
      const { text, cause } = problemOf(error);
      this.problem ??= `The store failed: ${text}`;
      this.#isSilent ||= cause === 'no-answer';
      return undefined;
    });
  }
}

/** It is not `incomplete`, since the action itself is done. */
export function unguardedRemarks(problem: string | undefined): Remark[] {
  const text = 'An earlier edit or a cancelled timer may have gone unseen, and a new edit may not be on record.';
  return problem === undefined ? [] : [{ text: `${text} ${problem}`, incomplete: false, uncertain: true }];
}
