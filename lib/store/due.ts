import { QueryCommand } from '@aws-sdk/client-dynamodb';
import { DUE_INDEX } from './keys.js';
import { decodeRecord, encode, type Item, type StoredRecord } from './records.js';
import { MAX_KEYS_PER_READ, type Store } from './store.js';

interface Cursor {
  readonly shard: string;
  readonly after?: Item;
}

/**
 * Pages of the records that are due now, the oldest of every shard first. The index lags, so it only nominates:
 * each record is read consistently, and left out if it has moved on.
 */
export async function* duePages(
  store: Store,
  shards: readonly string[],
  onUnreadable: (error: Error) => void,
): AsyncGenerator<StoredRecord[]> {
  const now = Date.now();
  let cursors: Cursor[] = shards.map((shard) => ({ shard }));
  while (cursors.length > 0) {
    const Limit = Math.floor(MAX_KEYS_PER_READ / cursors.length);
    const pages = await Promise.all(
      cursors.map(async ({ shard, after }) => {
        const { Items = [], LastEvaluatedKey } = await store.dynamodb.send(
          new QueryCommand({
            TableName: store.tableName,
            IndexName: DUE_INDEX,
            KeyConditionExpression: 'dueShard = :shard AND dueAt <= :now',
            ExpressionAttributeValues: encode({ ':shard': shard, ':now': now }),
            ExclusiveStartKey: after,
            Limit,
          }),
        );
        return { shard, after: LastEvaluatedKey, pks: Items.map((item) => item.pk?.S as string) };
      }),
    );
    cursors = pages.filter(({ after }) => after);
    const items = await store.readMany([...new Set(pages.flatMap(({ pks }) => pks))]);
    yield [...items.values()].flatMap((item) => {
      try {
        const record = decodeRecord(item);
        return shards.includes(record.dueShard ?? '') && Number(record.dueAt) <= now ? [record] : [];
      } catch (error) {
        onUnreadable(error as Error);
        return [];
      }
    });
  }
}

/**
 * Takes a due record for this worker by putting off its next turn. So two workers do not both act on it,
 * and one that crashes its worker backs off like any other failure.
 */
export async function claim(store: Store, record: StoredRecord, nextTurnInMs: number): Promise<boolean> {
  const claimed = await store.update(record.pk, {
    update: 'SET #dueAt = :next ADD #tries :one',
    condition: '#dueAt = :seen AND #dueShard = :shard',
    values: {
      ':next': Math.round(Date.now() + nextTurnInMs),
      ':one': 1,
      ':seen': record.dueAt,
      ':shard': record.dueShard,
    },
  });
  return claimed !== false;
}

export async function countShard(store: Store, shard: string): Promise<number> {
  let total = 0;
  let after: Item | undefined;
  do {
    const { Count = 0, LastEvaluatedKey } = await store.dynamodb.send(
      new QueryCommand({
        TableName: store.tableName,
        IndexName: DUE_INDEX,
        KeyConditionExpression: 'dueShard = :shard',
        ExpressionAttributeValues: encode({ ':shard': shard }),
        Select: 'COUNT',
        ExclusiveStartKey: after,
      }),
    );
    total += Count;
    after = LastEvaluatedKey;
  } while (after);
  return total;
}
