import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { SQS } from '@aws-sdk/client-sqs';
import { afterAll, afterEach } from 'vitest';
import { startLocalAws } from '../../../lib/tools/local/index.js';

export const aws = await startLocalAws();
export const config = { ...aws.clientConfig, maxAttempts: 1 };
export const dynamodb = new DynamoDB(config);
export const sqs = new SQS(config);

const empty = aws.snapshot();
afterEach(() => {
  aws.transactionMs = 0;
  empty.restore();
});
afterAll(() => aws.stop());

export const tableInput = (TableName) => ({
  TableName,
  BillingMode: 'PAY_PER_REQUEST',
  KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }],
  AttributeDefinitions: [
    { AttributeName: 'id', AttributeType: 'S' },
    { AttributeName: 'shard', AttributeType: 'S' },
    { AttributeName: 'dueAt', AttributeType: 'N' },
  ],
  GlobalSecondaryIndexes: [
    {
      IndexName: 'due',
      KeySchema: [
        { AttributeName: 'shard', KeyType: 'HASH' },
        { AttributeName: 'dueAt', KeyType: 'RANGE' },
      ],
      Projection: { ProjectionType: 'KEYS_ONLY' },
    },
  ],
});

export const arnOf = (queueName) => `arn:aws:sqs:us-east-1:000000000000:${queueName}`;

export async function createQueue(QueueName, attributes = {}) {
  const fifo = QueueName.endsWith('.fifo') && { FifoQueue: 'true', ContentBasedDeduplication: 'true' };
  return (await sqs.createQueue({ QueueName, Attributes: { ...fifo, ...attributes } })).QueueUrl;
}

export async function receive(QueueUrl, options = {}) {
  const all = { MaxNumberOfMessages: 10, MessageSystemAttributeNames: ['All'], MessageAttributeNames: ['All'] };
  return (await sqs.receiveMessage({ QueueUrl, ...all, ...options })).Messages ?? [];
}

export const bodies = (messages) => messages.map(({ Body }) => Body);

export const failure = (promise) =>
  promise.then(
    () => Promise.reject(new Error('The request succeeded')),
    (error) => error,
  );

/** Resolves once the next request has reached its service, with that request's pending output. */
export const nextArrival = () =>
  new Promise((resolve) => {
    const remove = aws.intercept((_request, next) => {
      remove();
      const output = next();
      resolve({ output });
      return output;
    });
  });
