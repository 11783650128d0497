import { BatchProcessor, EventType, processPartialResponse } from '@aws-lambda-powertools/batch';
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocument } from '@aws-sdk/lib-dynamodb';
import type { Context, SQSEvent, SQSRecord } from 'aws-lambda';

/** What a harness needs for Powertools' own records. */
export const IDEMPOTENCY = {
  tables: { IDEMPOTENCY_TABLE: { id: 'S' } },
  env: { IDEMPOTENCY_TABLE: 'idempotency' },
} as const;

/** A standard queue's consumer with Powertools' batch and idempotency utilities, keyed on one field of the body. */
export function powertoolsConsumer<Body>(
  keyField: keyof Body & string,
  apply: (body: Body, tables: DynamoDBDocument) => Promise<void>,
): (event: SQSEvent, context: Context) => Promise<unknown> {
  const tables = DynamoDBDocument.from(new DynamoDBClient());
  const processor = new BatchProcessor(EventType.SQS);
  const persistenceStore = new DynamoDBPersistenceLayer({ tableName: IDEMPOTENCY.env.IDEMPOTENCY_TABLE });
  const config = new IdempotencyConfig({ eventKeyJmesPath: `powertools_json(body).${keyField}` });
  const applyOnce = makeIdempotent((record: SQSRecord) => apply(JSON.parse(record.body), tables), {
    persistenceStore,
    config,
  });
  return (event, context) => {
    config.registerLambdaContext(context);
    return processPartialResponse(event, applyOnce, processor, { context, throwOnFullBatchFailure: false });
  };
}
