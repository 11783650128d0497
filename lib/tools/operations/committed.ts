import type { Failure } from '../../message/dead-letter.js';
import type { CommittedItem } from '../../store/items.js';
import type { Target } from './target.js';

/** `other-payload`: the key is taken, so the consumer would call this message `KeyReused`. */
export type CommitState = 'committed' | 'other-payload' | 'not-committed' | 'unknown';

/** Reads only the table that the operator or the stack named, and only a consumer's record in it. */
export async function commitStateOf(
  { store }: Target,
  claim: Pick<Failure['store'], 'tableName' | 'pk' | 'fingerprint'> | undefined,
): Promise<CommitState> {
  if (!store || claim?.tableName !== store.tableName || !claim.pk || !isConsumerKey(claim.pk)) return 'unknown';
  const record = await store.read<CommittedItem>(claim.pk).catch((error: Error) => {
    if (error.name === 'UnknownFormat') return 'unknown' as const;
    throw error;
  });
  if (record === 'unknown') return record;
  if (!record) return 'not-committed';
  return record.fingerprint === claim.fingerprint ? 'committed' : 'other-payload';
}

function isConsumerKey(pk: string): boolean {
  return /^consumer(-sha256)?#/.test(pk) && Buffer.byteLength(pk) <= 2048;
}
