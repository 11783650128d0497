import { checkBackHandler, createProducer } from 'sqs-once';
import { type Database, orderListener } from './postgres-listener.js';

declare const database: Database;

const listener = orderListener(database);
const producer = createProducer({ name: 'checkout' });

export async function placeOrder(id: string, cents: number): Promise<string> {
  const { decision } = await producer.sendInTransaction({ id, destination: 'orders', body: { cents } }, listener);
  return decision;
}

export const handler = checkBackHandler({ name: 'checkout', listener });
