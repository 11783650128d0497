import { DynamoDBClient, paginateScan } from '@aws-sdk/client-dynamodb';
import { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { SNSClient } from '@aws-sdk/client-sns';
import { SQSClient } from '@aws-sdk/client-sqs';
import type { Outbox } from '../../outbox/dispatch.js';
import type { DueItem } from '../../store/due.js';
import { decodeItem, messagesOf } from '../../store/items.js';
import { DUE_INDEX } from '../../store/keys.js';
import { MAX_KEYS_PER_READ, Store } from '../../store/store.js';
import { type ClientConfig, sdkConfig } from './access.js';

/** The operator is told of each failure directly, so nothing is logged. */
export function openOutbox(config: ClientConfig, tableName: string): Outbox {
  return {
    store: new Store(new DynamoDBClient(sdkConfig(config)), tableName),
    clients: {
      sqs: new SQSClient(sdkConfig(config)),
      sns: new SNSClient(sdkConfig(config)),
      eventBridge: new EventBridgeClient(sdkConfig(config)),
    },
    logger: { warn() {}, error() {} },
  };
}

/**
 * Pages of the items that wait for something, due or not: unsent, prepared and parked. The index holds those
 * alone, so scanning it is cheap and needs no producer's name. It lags, so each item is read again.
 */
export async function* dueItemPages(store: Store, onUnreadable: (error: Error) => void): AsyncGenerator<DueItem[]> {
  const paging = { client: store.dynamodb, pageSize: MAX_KEYS_PER_READ };
  for await (const { Items = [] } of paginateScan(paging, { TableName: store.tableName, IndexName: DUE_INDEX })) {
    const pks = [...new Set(Items.map((item) => item.pk?.S as string))];
    const items = await store.readMany(pks);
    const dueItems = await Promise.all(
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
    yield dueItems.filter((item): item is DueItem => item?.kind === 'outbox' || item?.kind === 'half');
  }
}

interface PendingItem {
  readonly table: string;
  readonly pk: string;
  /** The consumer's or producer's name. */
  readonly owner: string;
  /** ISO 8601. */
  readonly createdAt: string;
  readonly messages: readonly { readonly destination: string; readonly body: string }[];
}

export interface PendingSend extends PendingItem {
  readonly state: 'unsent';
  readonly sweeps: number;
  readonly lastError?: string;
}

export interface PendingHalf extends PendingItem {
  readonly state: 'prepared' | 'parked';
  readonly id: string;
  readonly checks: number;
}

/** An unsent or undecided item as an operator sees it. */
export type Pending = PendingSend | PendingHalf;

export async function* pendingPages(
  outboxes: readonly Outbox[],
  onUnreadable: (error: Error) => void,
): AsyncGenerator<Pending[]> {
  for (const { store } of outboxes) {
    for await (const items of dueItemPages(store, onUnreadable)) yield items.map((item) => toPending(store, item));
  }
}

function toPending(store: Store, item: DueItem): Pending {
  const common = {
    table: store.tableName,
    pk: item.pk,
    owner: item.pk.split('#')[1] as string,
    createdAt: new Date(item.createdAt).toISOString(),
    messages: messagesOf(item).map(({ destinationName, body }) => ({ destination: destinationName, body })),
  };
  return item.kind === 'outbox'
    ? { ...common, state: 'unsent', sweeps: item.sweeps ?? 0, lastError: item.lastError }
    : { ...common, state: item.state, id: item.half.id, checks: item.checks ?? 0 };
}
