import { parkedShard } from './keys.js';
import { committedRecord, expiry, FORMAT_VERSION, type StoredRecord } from './records.js';
import type { Store } from './store.js';

/** A half message that is prepared, parked or rolled back. */
export type HalfRecord = StoredRecord & Required<Pick<StoredRecord, 'half'>>;

const SAME_AND_UNCOMMITTED =
  'attribute_not_exists(#pk) OR (#v = :v AND #fingerprint = :fingerprint AND #state <> :committed)';
const NOBODY_EXECUTING =
  'attribute_not_exists(#pk) OR (#v = :v AND #fingerprint = :fingerprint AND #state = :rolledBack)';
// A decision about an earlier preparation of this id says nothing about an `execute` that has started since.
const SAME_PREPARATION_UNDECIDED = '#writeId = :writeId AND #state IN (:prepared, :parked)';

function putUnlessCommitted(store: Store, record: StoredRecord): Promise<boolean> {
  const values = { ':v': FORMAT_VERSION, ':fingerprint': record.fingerprint, ':committed': 'committed' };
  return store.put(record, { condition: SAME_AND_UNCOMMITTED, values });
}

/** False if the id is committed or holds another payload. `overlaps`: an earlier `execute` has not been heard from. */
export async function prepareHalf(store: Store, record: HalfRecord): Promise<{ overlaps: boolean } | false> {
  // A condition, not a look at the replaced item: that is lost with a reply, and wrong after a request that lands late.
  const values = { ':v': FORMAT_VERSION, ':fingerprint': record.fingerprint, ':rolledBack': 'rolled-back' };
  if (await store.put(record, { condition: NOBODY_EXECUTING, values })) return { overlaps: false };
  return (await putUnlessCommitted(store, record)) && { overlaps: true };
}

/** Makes it an ordinary outbox record, over a rollback too. Resolves to the record as it then stands. */
export async function commitHalf(store: Store, record: HalfRecord): Promise<StoredRecord> {
  const committed: StoredRecord = { ...committedRecord(record, [record.half.message]), state: 'committed' };
  if (await putUnlessCommitted(store, committed)) return committed;
  const current = await store.read(record.pk);
  if (current?.state === 'committed') return current;
  throw new Error(`Half message ${record.half.id} was replaced by another payload after it expired.`);
}

/** Resolves to the state that the record is left in. A rolled-back record keeps its message, for a late commit. */
export async function rollBackHalf(store: Store, record: HalfRecord): Promise<StoredRecord['state']> {
  const written = await store.update(record.pk, {
    update: 'SET #state = :rolledBack, #expiresAt = :expiresAt REMOVE #dueShard, #dueAt',
    condition: SAME_PREPARATION_UNDECIDED,
    values: { ...undecided(record), ':rolledBack': 'rolled-back', ':expiresAt': expiry(record.retentionSeconds) },
  });
  return written ? 'rolled-back' : (await store.read(record.pk))?.state;
}

export async function parkHalf(store: Store, record: HalfRecord, producer: string): Promise<boolean> {
  const written = await store.update(record.pk, {
    update: 'SET #state = :parked, #dueShard = :shard',
    condition: SAME_PREPARATION_UNDECIDED,
    values: { ...undecided(record), ':shard': parkedShard(producer) },
  });
  return written !== false;
}

function undecided({ writeId }: StoredRecord): object {
  return { ':writeId': writeId, ':prepared': 'prepared', ':parked': 'parked' };
}
