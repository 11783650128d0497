import { BatchProcessor, EventType, processPartialResponse } from '@aws-lambda-powertools/batch';
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import type { SQSRecord } from 'aws-lambda';
import type { BatchHandler } from './events.js';

// Only ever imported. It does what `minimal-handler.ts` does, and makes its client inside the handler as we do.
export const handler: BatchHandler = (event, context) => {
  const client = new DynamoDBClient({});
  const put = makeIdempotent(
    ({ messageId }: SQSRecord) =>
      client.send(new PutItemCommand({ TableName: 'seen', Item: { id: { S: messageId } } })),
    {
      persistenceStore: new DynamoDBPersistenceLayer({ tableName: 'idempotency', awsSdkV3Client: client }),
      config: new IdempotencyConfig({ eventKeyJmesPath: 'messageId', lambdaContext: context }),
    },
  );
  return processPartialResponse(event, put, new BatchProcessor(EventType.SQS), { context });
};
