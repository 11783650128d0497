import { paginateScan } from '@aws-sdk/client-dynamodb';
import type { DueItem } from '../../store/due.js';
import { decodeItem, messagesOf } from '../../store/items.js';
import { DUE_INDEX } from '../../store/keys.js';
import { MAX_KEYS_PER_READ, type Store } from '../../store/store.js';

/**
 * Pages of the records that wait for something, due or not: unsent, prepared and parked. The index holds those
 * alone, so scanning it is cheap and needs no producer's name. It lags, so each record is read again.
 */
export async function* pendingPages(store: Store, onUnreadable: (error: Error) => void): AsyncGenerator<DueItem[]> {
  const paging = { client: store.dynamodb, pageSize: MAX_KEYS_PER_READ };
  for await (const { Items = [] } of paginateScan(paging, { TableName: store.tableName, IndexName: DUE_INDEX })) {
    const pks = [...new Set(Items.map((item) => item.pk?.S as string))];
    const items = await store.readMany(pks);
    const records = await Promise.all(
      pks.map(async (pk) => {
        const item = items.get(pk);
        try {
          // A batch read may leave a throttled key out.
          return item ? decodeItem(item) : await store.read(pk);
        } catch (error) {
          if ((error as Error).name !== 'UnknownFormat') throw error;
          return onUnreadable(error as Error);
        }
      }),
    );
    yield records.filter((record): record is DueItem => record?.kind === 'outbox' || record?.kind === 'half');
  }
}

/** An unsent or undecided record as an operator sees it. Times are ISO 8601. */
export interface Pending {
  readonly table: string;
  readonly record: string;
  readonly state: 'unsent' | 'prepared' | 'parked';
  /** The consumer's or producer's name. */
  readonly owner: string;
  /** A half message's id. */
  readonly id?: string;
  readonly createdAt: string;
  readonly tries: number;
  readonly lastError?: string;
  readonly messages: readonly { readonly destination: string; readonly body: string }[];
}

export function describePending(store: Store, record: DueItem): Pending {
  const ofKind =
    record.kind === 'outbox'
      ? { state: 'unsent' as const, tries: record.sweeps ?? 0, lastError: record.lastError }
      : { state: record.state, id: record.half.id, tries: record.checks ?? 0 };
  return {
    table: store.tableName,
    record: record.pk,
    owner: record.pk.split('#')[1] as string,
    createdAt: new Date(record.createdAt).toISOString(),
    ...ofKind,
    messages: messagesOf(record).map(({ destinationName, body }) => ({ destination: destinationName, body })),
  };
}
