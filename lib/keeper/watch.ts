import { attributeValue, TIMER_ATTRIBUTE } from '../message/attributes.js';
import type { Failure } from '../message/dead-letter.js';
import { timerMarkIn } from '../message/envelopes.js';
import { digest } from '../message/fingerprint.js';
import { decodeItem, FORMAT_VERSION } from '../store/encoding.js';
import { fateItem, fateKey } from '../store/fates.js';
import type { AttemptsItem, Fate, FateItem, KeeperItem, StoreItem, WatchItem } from '../store/items.js';
import { ownerOf, recordKey } from '../store/keys.js';
import { timerKeyIn } from '../store/named-timers.js';
import { renewItem } from '../store/renewal.js';
import { attemptsKey, setbackKey, setbackKeyOf } from '../store/retries.js';
import type { Store } from '../store/store.js';
import { OnceError } from '../support/errors.js';
import type { DeadLetter } from './letter.js';
import { editKeys, versionOf } from './versions.js';

// Whatever a copy of a dead letter commits or begins is on record for one retention, and the consumer has renewed what is
// older than the letter. The keeper looks at the letter's key more often than that, and renews what it finds. So while it
// misses no look, nothing under that key is forgotten, and a redrive is as safe as on the first day. A watch item says
// from when to when that has been so.

/** The store's keys that decide what a redrive of a letter does. */
export interface Watched {
  readonly pk: string;
  /** Of the named timer that sent it. */
  readonly timers: readonly string[];
  readonly watchKey: string;
}

interface Keeping {
  readonly store: Store;
  readonly consumer: string;
  readonly retentionSeconds: number;
}

const DAY_SECONDS = 86_400;
const LARGEST_MARGIN_SHARE = 0.25;
const MAX_KEY_BYTES = 2048;

/** How long after a moment all that was written since is surely on record. A redriven message still has to wait and run. */
export function safeMs(retentionSeconds: number): number {
  return 1000 * (retentionSeconds - Math.min(DAY_SECONDS, retentionSeconds * LARGEST_MARGIN_SHARE));
}

/** A letter that had no room for its steps has lost its stored key too, but its key for people is exact unless it was cut. */
export function claimOf({ store, consumer, key }: Failure): Failure['store'] {
  const isExact = key !== undefined && !key.endsWith('…');
  return store.pk === undefined && isExact ? { ...store, pk: recordKey('consumer', consumer, key) } : store;
}

/** A message may lead only to a consumer's item, in the table that we were given. */
export function isKeyIn(store: Store, { tableName, pk = '' }: Pick<Failure['store'], 'tableName' | 'pk'>): boolean {
  return tableName === store.tableName && /^consumer(-sha256)?#/.test(pk) && Buffer.byteLength(pk) <= MAX_KEY_BYTES;
}

/** Undefined for a letter whose key in this store is not known. `fate` knows it for some letters that do not say. */
export function watchedFor(store: Store, letter: DeadLetter, fate?: Pick<Fate, 'record'>): Watched | undefined {
  const named = letter.failure && claimOf(letter.failure);
  const claim = named?.pk ? named : { tableName: store.tableName, pk: fate?.record };
  if (!claim.pk || !isKeyIn(store, claim)) return undefined;
  const timers = timersOf(letter);
  return {
    pk: claim.pk,
    timers,
    watchKey: `watch#${ownerOf(claim.pk).slice(0, 64)}#${digest(JSON.stringify([claim.pk, timers]))}`,
  };
}

function timersOf({ attributes, body }: DeadLetter): string[] {
  const marks = [attributeValue(attributes, TIMER_ATTRIBUTE), timerMarkIn(body)];
  return marks.flatMap((mark) => (mark && timerKeyIn(mark)) || []);
}

/** Renews what the store holds for up to ten letters, and then their watches. */
export async function watch(keeping: Keeping, letters: readonly DeadLetter[]): Promise<void> {
  const { store, consumer, retentionSeconds } = keeping;
  const fates = await fatesOf(keeping, letters);
  const wanted = letters.map((letter) => {
    const watched = watchedFor(store, letter, fates.get(letter));
    const setbackPk = watched ? setbackKeyOf(watched.pk) : setbackKey(consumer, letter.transportId);
    const forOperators = [setbackPk, fateKey(letter.id), ...editKeys(versionOf(letter), letter)];
    const shortest = Math.min(retentionSeconds, letter.failure?.store.retentionSeconds ?? retentionSeconds);
    return { watched, keys: watched ? [watched.pk, ...watched.timers, ...forOperators] : forOperators, shortest };
  });
  // Taken before the read: what is written after it lasts long enough by itself.
  const at = Date.now();
  const expiresAt = Math.ceil(at / 1000) + retentionSeconds;
  const itemAt = await readAll(
    store,
    wanted.flatMap(({ keys, watched }) => (watched ? [...keys, watched.watchKey] : keys)),
  );

  await Promise.all(
    wanted.map(async ({ keys, watched, shortest }) => {
      for (const item of keys.flatMap((pk) => itemAt(pk) ?? [])) await renewItem(store, item, expiresAt);
      if (!watched) return;
      const last = itemAt<WatchItem>(watched.watchKey);
      const isUnbroken = last && at <= last.at + safeMs(Math.min(shortest, last.retentionSeconds));
      const since = Math.min(at - safeMs(shortest), isUnbroken ? last.since : at);
      await save(store, { kind: 'watch', pk: watched.watchKey, since, at, retentionSeconds: shortest, expiresAt });
    }),
  );
}

/**
 * For the letters that do not name their key. One that the redrive policy moved has no fate, but has kept its id, so its
 * attempts item may know the key. That item lapses, so what it knows becomes the letter's fate.
 */
async function fatesOf(keeping: Keeping, letters: readonly DeadLetter[]): Promise<Map<DeadLetter, Fate>> {
  const { store, consumer, retentionSeconds } = keeping;
  const keyless = letters.filter((letter) => !watchedFor(store, letter));
  const itemAt = await readAll(
    store,
    keyless.flatMap(({ id }) => [fateKey(id), attemptsKey(consumer, id)]),
  );
  const fates = new Map<DeadLetter, Fate>();
  for (const letter of keyless) {
    const { id, reason, error } = letter;
    let fate = itemAt<FateItem>(fateKey(id));
    const record = itemAt<AttemptsItem>(attemptsKey(consumer, id))?.label?.pk;
    if (!fate && record) {
      fate = fateItem(id, { state: 'dead-lettered', consumer, record, reason, error }, retentionSeconds);
      await save(store, fate, { text: 'attribute_not_exists(#pk)', values: {} });
    }
    if (fate) fates.set(letter, fate);
  }
  return fates;
}

/** The function that it resolves to throws for a key that the store did not answer for. */
async function readAll(store: Store, pks: string[]): Promise<<T extends StoreItem>(pk: string) => T | undefined> {
  const found = await store.lookUp([...new Set(pks)]);
  return <T extends StoreItem>(pk: string) => {
    if (!found.has(pk)) throw new OnceError('Contended', 'Reads of the store were throttled.');
    const item = found.get(pk);
    return item && decodeItem<T>(item);
  };
}

/** As an update, since the sweeper's role may not put items. Resolves to false if `condition` did not hold. */
export async function save(
  store: Store,
  { kind, pk, ...fields }: WatchItem | KeeperItem | FateItem,
  condition?: { readonly text: string; readonly values: object },
): Promise<boolean> {
  const entries = Object.entries({ ...fields, v: FORMAT_VERSION });
  const saved = await store.update(pk, {
    update: `SET ${entries.map(([name]) => `#${name} = :${name}`).join(', ')}`,
    condition: condition?.text,
    values: { ...Object.fromEntries(entries.map(([name, value]) => [`:${name}`, value])), ...condition?.values },
  });
  return saved !== false;
}
