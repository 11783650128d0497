import middy from '@middy/core';
import { createProducer, eachMessage, transactionalSqs } from 'sqs-once';

export const produce = () =>
  createProducer().transaction('r1', (tx) => tx.publish('reports', { id: 'r1', text: 'x'.repeat(3_000_000) }));

export const consume = middy()
  .use(transactionalSqs())
  .handler(eachMessage({ key: ({ body }) => body.id }, ({ body }, tx) => tx.publish('archive', body)));
