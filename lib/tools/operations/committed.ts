import type { Failure } from '../../message/dead-letter.js';
import { differences } from '../../message/fingerprint.js';
import type { CommittedItem } from '../../store/items.js';
import type { DlqAccess } from './access.js';

/** `other-payload`: the key is taken, so the consumer would call this message `KeyReused`. */
export type CommitState = 'committed' | 'other-payload' | 'not-committed' | 'unknown';

export interface Commit {
  readonly state: CommitState;
  /** With `other-payload`: the parts in which the committed message differs, in words. */
  readonly differences?: readonly string[];
}

/** What a dead letter says of its key. */
export type KeyClaim = Omit<Failure['store'], 'retentionSeconds'>;

/** Reads only the table that the operator or the stack named, and only a consumer's item in it. */
export async function commitOf({ store }: DlqAccess, claim: KeyClaim | undefined): Promise<Commit> {
  if (!store || claim?.tableName !== store.tableName || !claim.pk || !isConsumerKey(claim.pk)) {
    return { state: 'unknown' };
  }
  const item = await store.read<CommittedItem>(claim.pk).catch((error: Error) => {
    if (error.name === 'UnknownFormat') return 'unknown' as const;
    throw error;
  });
  if (item === 'unknown') return { state: 'unknown' };
  if (!item) return { state: 'not-committed' };
  const parts = differences(item, claim);
  return parts.length === 0 ? { state: 'committed' } : { state: 'other-payload', differences: parts };
}

function isConsumerKey(pk: string): boolean {
  return /^consumer(-sha256)?#/.test(pk) && Buffer.byteLength(pk) <= 2048;
}
