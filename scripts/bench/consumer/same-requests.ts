import { hash } from 'node:crypto';
import {
  BatchGetItemCommand,
  type DynamoDBClient,
  type TransactWriteItem,
  TransactWriteItemsCommand,
} from '@aws-sdk/client-dynamodb';
import type { Context, SQSRecord } from 'aws-lambda';
import { chunks, sum } from '../../../lib/support/lists.js';
import type { BatchHandler, Payment } from './events.js';
import type { Workload } from './workloads.js';

const RETENTION_SECONDS = 60 * 86_400;

const keyOf = ({ id }: Payment): { S: string } => ({ S: `consumer#bench#${id}` });

function putRecord({ messageId, body }: SQSRecord, payment: Payment, { awsRequestId }: Context): TransactWriteItem {
  const Item = {
    expiresAt: { N: String(Math.ceil(Date.now() / 1000) + RETENTION_SECONDS) },
    pk: keyOf(payment),
    fingerprint: { S: hash('sha256', body, 'base64url') },
    parts: { M: {} },
    origin: { M: { attempt: { N: '1' }, messageId: { S: messageId }, requestId: { S: awsRequestId } } },
    retentionSeconds: { N: String(RETENTION_SECONDS) },
    createdAt: { N: String(Date.now()) },
    writeId: { S: crypto.randomUUID() },
    v: { N: '1' },
  };
  return {
    Put: {
      TableName: 'store',
      Item,
      ConditionExpression: 'attribute_not_exists(pk)',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
    },
  };
}

function add(account: string, cents: number): TransactWriteItem {
  return {
    Update: {
      TableName: 'accounts',
      Key: { id: { S: account } },
      UpdateExpression: 'ADD #a0 :a0',
      ExpressionAttributeNames: { '#a0': 'balance' },
      ExpressionAttributeValues: { ':a0': { N: String(cents) } },
    },
  };
}

/** The floor: what sqs-once sends for a packed batch, or for one on a single item, with no thought for any failure. */
export function sameRequests({ pack }: Workload, client: DynamoDBClient): BatchHandler {
  const commit = (TransactItems: TransactWriteItem[]): Promise<unknown> =>
    client.send(new TransactWriteItemsCommand({ TransactItems }));

  return async ({ Records }, context) => {
    const messages = Records.map((record) => ({ record, payment: JSON.parse(record.body) as Payment }));
    const Keys = messages.map(({ payment }) => ({ pk: keyOf(payment) }));
    await client.send(new BatchGetItemCommand({ RequestItems: { store: { Keys, ConsistentRead: true } } }));
    if (pack) {
      const actions = messages.flatMap(({ record, payment }) => [
        putRecord(record, payment, context),
        add(payment.account, payment.cents),
      ]);
      await Promise.all(chunks(actions, 100).map(commit));
    } else {
      for (const chunk of chunks(messages, 99)) {
        const cents = sum(chunk, ({ payment }) => payment.cents);
        const records = chunk.map(({ record, payment }) => putRecord(record, payment, context));
        await commit([...records, add(chunk[0]?.payment.account as string, cents)]);
      }
    }
    return { batchItemFailures: [] };
  };
}
