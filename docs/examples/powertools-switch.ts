import { createHash } from 'node:crypto';
import middy from '@middy/core';
import { eachMessage, PermanentError, type Transaction, transactionalSqs } from 'sqs-once';
import { Payment } from './powertools-payment.js';

async function appliedByPowertools(tx: Transaction, paymentId: string): Promise<boolean> {
  const id = `payments#${createHash('md5').update(JSON.stringify(paymentId)).digest('base64')}`;
  const record = await tx.get({ TableName: process.env.IDEMPOTENCY_TABLE, Key: { id } });
  if (record?.status === 'INPROGRESS') throw new PermanentError('Powertools began this payment and never finished.');
  return record?.status === 'COMPLETED';
}

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Payment, key: ({ body }) => body.paymentId }, async ({ body }, tx) => {
      const { paymentId, accountId, cents } = body;
      if (await appliedByPowertools(tx, paymentId)) return;
      tx.add({ TableName: process.env.ACCOUNTS_TABLE, Key: { id: accountId }, Add: { balance: cents } });
      tx.publish('receipts', { paymentId, cents }, { groupId: accountId });
    }),
  );
