import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { SNSClient } from '@aws-sdk/client-sns';
import { SQSClient } from '@aws-sdk/client-sqs';
import { dispatch, type Outbox } from '../../outbox/dispatch.js';
import { recordDecision } from '../../producer/decide.js';
import type { HalfKeyItem } from '../../store/half.js';
import { Store } from '../../store/store.js';
import { type ClientConfig, sdkConfig } from './target.js';

// What the page and the command line both do to a store's records.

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

/** Resolves to false if the record has nothing left to send. */
export async function retryRecord(outbox: Outbox, pk: string): Promise<boolean> {
  const record = await outbox.store.read(pk);
  if (record?.kind !== 'outbox') return false;
  const failure = (await dispatch(outbox, [record])).get(pk);
  if (failure) throw failure;
  return true;
}

/** Resolves to a sentence that says what happened. */
export async function decideRecord(outbox: Outbox, pk: string, decision: 'commit' | 'rollback'): Promise<string> {
  const record = await outbox.store.read<HalfKeyItem>(pk);
  if (record?.kind !== 'half') throw new Error(`That half message is ${record?.state ?? 'gone'} by now.`);
  const { id, message } = record.half;
  if (!(await recordDecision(outbox, record, decision))) throw new Error(`${id} has been prepared again meanwhile.`);
  if (decision === 'rollback') return `Rolled back ${id}.`;
  const committed = await outbox.store.read(pk);
  if (committed?.kind !== 'outbox') return `Committed ${id} and sent it to ${message.destinationName}.`;
  throw new Error(`Committed ${id}, but it waits in the outbox for the sweeper. ${committed.lastError ?? ''}`.trim());
}
