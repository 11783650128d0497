import middy from '@middy/core';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { eachMessage, transactionalSqs } from 'sqs-once';
import { tracing } from 'sqs-once/otel';
import { startHarness } from 'sqs-once/testing';
import * as v from 'valibot';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

const handler = middy()
  .use(transactionalSqs({ tracing: tracing() }))
  .handler(
    eachMessage({ schema: v.object({ voteId: v.string() }), key: ({ body }) => body.voteId }, (_message, tx) => {
      tx.add({ TableName: process.env.TALLY_TABLE, Key: { id: 'tea' }, Add: { votes: 1 } });
    }),
  );

const app = await startHarness({ consumers: { votes: { handler } }, tables: { TALLY_TABLE: { id: 'S' } } });
await app.send('votes', { voteId: 'v-1' });
await app.drain();
await app.stop();

console.log(JSON.stringify(exporter.getFinishedSpans().map(({ attributes }) => attributes)));
