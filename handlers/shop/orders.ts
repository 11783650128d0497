import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';
import { Order } from './messages.js';

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Order, key: ({ body }) => body.orderId }, ({ body }, tx) => {
      const { orderId, accountId, sku, quantity, cents } = body;
      tx.update(
        {
          TableName: process.env.STOCK_TABLE,
          Key: { id: sku },
          UpdateExpression: 'SET available = available - :quantity',
          ConditionExpression: 'available >= :quantity',
          ExpressionAttributeValues: { ':quantity': quantity },
        },
        { onConditionFailed: 'dead-letter' },
      );
      tx.put({ TableName: process.env.ORDERS_TABLE, Item: { id: orderId, accountId, sku, quantity, cents } });
      const payment = { paymentId: `pay-${orderId}`, accountId, cents, currency: 'EUR' };
      tx.publish('payments', payment, { groupId: encodeURIComponent(accountId) });
    }),
  );
