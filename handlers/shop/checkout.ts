import { createProducer } from 'sqs-once';
import * as v from 'valibot';
import { Order } from './messages.js';

const producer = createProducer({ name: 'checkout' });

export async function handler(event: unknown): Promise<'committed' | 'duplicate'> {
  const order = v.parse(Order, event);
  return producer.transaction(order.orderId, (tx) => {
    tx.put({ TableName: process.env.CHECKOUTS_TABLE, Item: { id: order.orderId, ...order } });
    tx.publish('orders', order);
  });
}
