import { createProducer, eachMessage } from 'sqs-once';
import { z } from 'zod';

const Payout = z.object({ id: z.string(), account: z.string(), cents: z.int().positive() });
type Payout = z.infer<typeof Payout>;
type Answer = { status: 'paid'; reference: string } | { status: 'declined' };

declare const bank: {
  pay(payout: Payout, reference: string, signal: AbortSignal): Promise<Answer>;
  find(reference: string): Promise<Answer | undefined>;
};

export const payouts = eachMessage({ schema: Payout, key: ({ body }) => body.id }, async ({ body }, tx) => {
  const account = { TableName: process.env.ACCOUNTS_TABLE, Key: { id: body.account } };

  await tx.step('reserve', (tx) => {
    tx.add({ ...account, Add: { balance: -body.cents }, Min: { balance: 0 } }, { onConditionFailed: 'dead-letter' });
  });

  const answer = await tx.call('bank', ({ key, signal }) => bank.pay(body, key, signal), {
    ifUnknown: async ({ key }) => {
      const found = await bank.find(key);
      return found ? { result: found } : 'repeat';
    },
  });

  if (answer.status === 'declined') tx.add({ ...account, Add: { balance: body.cents } });
  tx.put({ TableName: process.env.PAYOUTS_TABLE, Item: { id: body.id, ...answer } });
});

const producer = createProducer({ name: 'api' });

export function createPayout(idempotencyKey: string, request: Omit<Payout, 'id'>): Promise<{ id: string }> {
  return producer.request({ id: idempotencyKey, payload: request }, (tx) => {
    const id = crypto.randomUUID();
    tx.publish('payouts', { id, ...request });
    return { id };
  });
}
