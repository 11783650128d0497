import middy from '@middy/core';
import { eachMessage, transactionalSqs, transportId } from 'sqs-once';
import { Receipt } from './messages.js';

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Receipt, key: transportId }, ({ body }, tx) => {
      // Counters, so that a receipt applied twice would show.
      tx.add({
        TableName: process.env.RECEIPTS_TABLE,
        Key: { id: body.paymentId },
        Add: { issued: 1, cents: body.cents },
      });
    }),
  );
