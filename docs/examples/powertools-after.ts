import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';
import { Payment } from './powertools-payment.js';

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Payment, key: ({ body }) => body.paymentId }, ({ body }, tx) => {
      const { paymentId, accountId, cents } = body;
      tx.update({
        TableName: process.env.ACCOUNTS_TABLE,
        Key: { id: accountId },
        UpdateExpression: 'ADD balance :cents',
        ExpressionAttributeValues: { ':cents': cents },
      });
      tx.publish('receipts', { paymentId, cents }, { groupId: accountId });
    }),
  );
