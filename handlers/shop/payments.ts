import middy from '@middy/core';
import { eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import { Payment } from './messages.js';

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Payment, key: ({ body }) => body.paymentId }, ({ body }, tx) => {
      const { paymentId, accountId, cents, currency } = body;
      if (currency !== 'EUR') throw new PermanentError(`no ledger for ${currency}`);
      tx.add({ TableName: process.env.ACCOUNTS_TABLE, Key: { id: accountId }, Add: { balance: cents } });
      tx.publish('receipts', { paymentId, accountId, cents });
    }),
  );
