import { processPartialResponse, SqsFifoPartialProcessorAsync } from '@aws-lambda-powertools/batch';
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { DynamoDBDocumentClient, UpdateCommand } from '@aws-sdk/lib-dynamodb';
import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import * as v from 'valibot';
import { Payment } from './powertools-payment.js';

const dynamodb = DynamoDBDocumentClient.from(new DynamoDBClient());
const sqs = new SQSClient({ useQueueUrlAsEndpoint: false });

const processor = new SqsFifoPartialProcessorAsync();
const persistenceStore = new DynamoDBPersistenceLayer({ tableName: 'idempotency' });
const config = new IdempotencyConfig({ eventKeyJmesPath: 'powertools_json(body).paymentId' });

const applyPayment = makeIdempotent(
  async (record: SQSRecord): Promise<void> => {
    const { paymentId, accountId, cents } = v.parse(Payment, JSON.parse(record.body));
    await dynamodb.send(
      new UpdateCommand({
        TableName: process.env.ACCOUNTS_TABLE,
        Key: { id: accountId },
        UpdateExpression: 'ADD balance :cents',
        ExpressionAttributeValues: { ':cents': cents },
      }),
    );
    await sqs.send(
      new SendMessageCommand({
        QueueUrl: process.env.RECEIPTS_QUEUE_URL,
        MessageBody: JSON.stringify({ paymentId, cents }),
        MessageGroupId: accountId,
        MessageDeduplicationId: paymentId,
      }),
    );
  },
  { persistenceStore, config, keyPrefix: 'payments' },
);

export async function handler(event: SQSEvent, context: Context): Promise<SQSBatchResponse> {
  config.registerLambdaContext(context);
  return processPartialResponse(event, applyPayment, processor, { context });
}
