import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';
import * as v from 'valibot';

const Invoice = v.object({ id: v.string(), cents: v.number() });
const THREE_DAYS_MS = 3 * 86_400_000;

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Invoice, key: ({ body }) => body.id }, ({ body }, tx) => {
      tx.put({ TableName: process.env.INVOICES_TABLE, Item: { ...body, paid: false } });
      tx.publish('reminders', { id: body.id }, { at: new Date(Date.now() + THREE_DAYS_MS) });
    }),
  );
