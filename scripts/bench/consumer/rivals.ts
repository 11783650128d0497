import { BatchProcessor, EventType, processPartialResponse } from '@aws-lambda-powertools/batch';
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import {
  DynamoDBClient,
  GetItemCommand,
  TransactWriteItemsCommand,
  type Update,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import type { SQSRecord } from 'aws-lambda';
import { type BatchHandler, OUT_QUEUE_URL, type Payment } from './events.js';
import type { Workload, Write } from './workloads.js';

/** The input of the business update. */
async function updateFor(write: Write, client: DynamoDBClient, { account, cents }: Payment): Promise<Update> {
  const item = { TableName: 'accounts', Key: { id: { S: account } } };
  const update = { ...item, ExpressionAttributeNames: { '#balance': 'balance' } };
  const amount = { ':cents': { N: String(cents) } };
  if (write === 'withdraw') {
    return {
      ...update,
      UpdateExpression: 'ADD #balance :debit',
      ConditionExpression: '#balance >= :cents',
      ExpressionAttributeValues: { ...amount, ':debit': { N: String(-cents) } },
    };
  }
  if (write !== 'readModifyWrite')
    return { ...update, UpdateExpression: 'ADD #balance :cents', ExpressionAttributeValues: amount };

  const read = (await client.send(new GetItemCommand({ ...item, ConsistentRead: true }))).Item?.balance;
  return {
    ...update,
    UpdateExpression: 'SET #balance = :next',
    ConditionExpression: read ? '#balance = :read' : 'attribute_not_exists(#balance)',
    ExpressionAttributeValues: { ':next': { N: String(Number(read?.N ?? 0) + cents) }, ...(read && { ':read': read }) },
  };
}

/** Batch and idempotency, as the Powertools manual joins them. */
export function powertools({ write = 'add' }: Workload, client = new DynamoDBClient({})): BatchHandler {
  const sqs = new SQSClient({ useQueueUrlAsEndpoint: false });
  const config = new IdempotencyConfig({ eventKeyJmesPath: 'id' });
  const persistenceStore = new DynamoDBPersistenceLayer({ tableName: 'idempotency', awsSdkV3Client: client });
  const pay = makeIdempotent(
    async (body: Payment): Promise<void> => {
      if (write !== 'none') await client.send(new UpdateItemCommand(await updateFor(write, client, body)));
      if (write === 'publish')
        await sqs.send(new SendMessageCommand({ QueueUrl: OUT_QUEUE_URL, MessageBody: JSON.stringify(body) }));
    },
    { persistenceStore, config },
  );
  return (event, context) => {
    config.registerLambdaContext(context);
    // A processor keeps its batch in itself, and invocations overlap here.
    const processor = new BatchProcessor(EventType.SQS);
    return processPartialResponse(event, ({ body }: SQSRecord) => pay(JSON.parse(body)), processor, {
      context,
      throwOnFullBatchFailure: false,
    });
  };
}

/** One transaction a message, all at once, with no retry of its own. */
export function handWritten({ write = 'add' }: Workload): BatchHandler {
  const client = new DynamoDBClient({});
  async function pay(body: Payment): Promise<void> {
    const Put = {
      TableName: 'store',
      Item: { pk: { S: `plain#${body.id}` } },
      ConditionExpression: 'attribute_not_exists(pk)',
    };
    const TransactItems = [{ Put }, { Update: await updateFor(write, client, body) }];
    await client.send(new TransactWriteItemsCommand({ TransactItems })).catch((error) => {
      if (error.CancellationReasons?.[0].Code !== 'ConditionalCheckFailed') throw error;
    });
  }
  return async ({ Records }) => {
    const results = await Promise.allSettled(Records.map(({ body }) => pay(JSON.parse(body))));
    const failed = Records.filter((_, at) => results[at]?.status === 'rejected');
    return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
  };
}
