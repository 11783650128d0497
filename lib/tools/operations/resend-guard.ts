import { editKeys, type Sourced, type Versioned, versionKey, versionOf } from '../../keeper/versions.js';
import { claimOf } from '../../keeper/watch.js';
import { editKey, fateKey } from '../../store/fates.js';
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
type Guarded = FailedMessage & Versioned & Sourced & { readonly id?: string; readonly checksum?: string };

type Note = Pick<EditItem, 'pk' | 'version'>;

/** The version that replaces a letter, and what was on record before under each of that letter's keys. */
interface NewEdit {
  readonly version: string;
  readonly earlier: readonly Note[];
}

/** What `check` gives, and `send` needs with each request. */
export interface Checked {
  /** Where an edit of this letter is on record. Any other version of it shares one of them. */
  readonly keys?: readonly string[];
  readonly edit?: NewEdit;
  /** Where to note an unchanged send that stays in doubt. One that is confirmed gets a fate. */
  readonly ifInDoubt?: Note;
  /** What `force` has overruled. */
  readonly risk?: string;
}

/** What the store says of a letter's earlier sends. */
interface Past {
  readonly version: string;
  readonly edits: readonly Note[];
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
  'It may have been sent back as it was, so an edit under another key could apply it twice. If it came back, mend its new dead letter.';
const NOT_NAMED = 'Its store was not named, by its stack or its table.';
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

  /** Takes up to 25 letters, and reads the store once. */
  async pastsOf<T extends Guarded>(letters: readonly T[], isEdited: (letter: T) => boolean): Promise<Pasts> {
    const wanted = letters.map((letter) => {
      const { id, checksum: version = versionOf(letter) } = letter;
      const ofSends = id !== undefined && isEdited(letter) ? [fateKey(id), editKey(id)] : [];
      return { letter, version, keys: editKeys(version, letter), ofSends };
    });
    const all = [...new Set(wanted.flatMap(({ keys, ofSends }) => [...keys, ...ofSends]))];
    const found = all.length > 0 ? await this.#ask((store) => store.lookUp(all)) : undefined;
    if (found && found.size < all.length) this.problem ??= THROTTLED.text;
    return new Map(
      wanted.map(({ letter, version, keys, ofSends }): [T, Past] => {
        const named = this.access.store?.tableName;
        // Nothing shows that a letter without our failure has a store at all.
        const own = letter.failure?.store.tableName ?? named;
        if (own !== named || (!named && isEdited(letter))) this.problem ??= NOT_NAMED;
        const edits = keys.map((pk) => ({ pk, version: found?.get(pk)?.version?.S }));
        const wasSent = ofSends.some((pk) => found?.get(pk)?.state?.S === 'redriven' || found?.get(pk)?.version);
        const isRead = own === undefined || (own === named && [...keys, ...ofSends].every((pk) => found?.has(pk)));
        return [letter, { version, edits, wasSent, isRead }];
      }),
    );
  }

  /** Throws `Unsendable` if the letter, or its edit, could be applied twice there or would be ignored. */
  async check(
    letter: Guarded,
    { queue, isHome }: Destination,
    { pasts, found = { record: {} }, edited }: { pasts: Pasts; found?: Finished; edited?: Versioned },
  ): Promise<Checked> {
    if (isHome) await this.#checkTimer(letter, queue);
    const handover = isHome ? undefined : checkHandover(found, queue.name, this.force);
    const past = pasts.get(letter) as Past;
    const version = edited ? versionOf(edited) : past.version;
    // An edit that has kept its key and fingerprint finds itself on record when it comes back.
    const isReplaced = past.edits.some((edit) => ![undefined, past.version, version].includes(edit.version));
    const risk = isReplaced ? REPLACED : edited && (await this.#riskOfEdit(letter, past, found, version, queue));
    if (risk && !this.force) throw new Unsendable(risk, 'could-apply-twice');
    const edit = edited && { version, earlier: past.edits };
    const ifInDoubt = edited || letter.id === undefined ? undefined : { pk: editKey(letter.id), version };
    return { keys: past.edits.map(({ pk }) => pk), edit, ifInDoubt, risk: risk ?? handover };
  }

  /** Puts edits on record ahead of their sends, and takes back those that SQS has surely not taken. */
  async send<P extends SendRequest & Checked>(
    sender: Sender,
    requests: readonly P[],
    settled: (request: P, reply: SendReply) => void,
  ): Promise<void> {
    const unsent = new Set(requests.flatMap(({ edit }) => edit ?? []));
    const inDoubt: Note[] = [];
    await this.#record([...unsent].flatMap(({ version, earlier }) => earlier.map(({ pk }) => ({ pk, version }))));
    try {
      await sender.send(requests, (request, reply) => {
        if (request.edit && (reply.error === undefined || reply.maybeSent)) unsent.delete(request.edit);
        if (request.ifInDoubt && reply.maybeSent) inDoubt.push(request.ifInDoubt);
        settled(request, reply);
      });
    } finally {
      await this.#record([...inDoubt, ...[...unsent].flatMap(({ earlier }) => earlier)]);
    }
  }

  async #riskOfEdit(
    letter: Guarded,
    past: Past,
    { record }: Finished,
    version: string,
    queue: Queue,
  ): Promise<string | undefined> {
    const unchecked = (): string => `${UNCHECKED} ${record.problem?.text ?? this.problem}`;
    if (!past.isRead || record.problem) return unchecked();
    if (commitIn(record, letter).state === 'committed') return APPLIED;
    if (!past.edits.some((edit) => edit.version === version)) return past.wasSent ? SENT : undefined;
    // It is a repeat, and what it sent the first time may have come back and been edited in its turn.
    const pk = versionKey(version, { claimedSource: queue.arn });
    const next = await this.#ask(async (store) => (await store.read<EditItem>(pk))?.version ?? version);
    if (next === undefined) return unchecked();
    return next === version || next === past.version ? undefined : REPLACED;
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

  async #record(edits: readonly Note[]): Promise<void> {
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

/** Gives a check for the lines of one file, in turn. It throws `Unsendable` for a second version of one message. */
export function oneVersionEach(): (line: Checked) => void {
  const sentAs = new Map<string, string>();
  return ({ keys = [], edit }) => {
    const version = edit?.version ?? 'unchanged';
    for (const key of keys) {
      if ((sentAs.get(key) ?? version) !== version) {
        const text = 'An earlier line is another version of this message. Keep only one, or it could be applied twice.';
        throw new Unsendable(text, 'could-apply-twice');
      }
      sentAs.set(key, version);
    }
  };
}

/** It is not `incomplete`, since the action itself is done. */
export function unguardedRemarks(problem: string | undefined): Remark[] {
  const text = 'An earlier edit or a cancelled timer may have gone unseen, and a new edit may not be on record.';
  return problem === undefined ? [] : [{ text: `${text} ${problem}`, incomplete: false, uncertain: true }];
}
