import middy from '@middy/core';
import { eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import { z } from 'zod';

const Payment = z.object({ paymentId: z.string(), accountId: z.string(), cents: z.int(), currency: z.string() });

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Payment, key: ({ body }) => body.paymentId }, async ({ body }, tx) => {
      if (body.currency !== 'EUR') throw new PermanentError(`no ledger for ${body.currency}`);
      tx.add({ TableName: process.env.ACCOUNTS_TABLE, Key: { id: body.accountId }, Add: { balance: body.cents } });
      tx.publish('receipts', { paymentId: body.paymentId });
    }),
  );
