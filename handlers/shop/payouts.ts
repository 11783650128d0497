import middy from '@middy/core';
import type { Context, SQSEvent } from 'aws-lambda';
import { type CallOptions, eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import * as bank from './bank.js';
import { Payout } from './messages.js';

export const handler = payoutHandler({
  ifUnknown: async ({ key, signal }) => {
    const found = await bank.find(key, signal);
    return found ? { result: found } : 'repeat';
  },
});

/** `options` say what to do when a crash has left it unknown whether the bank paid. */
export function payoutHandler(
  options: CallOptions<bank.Answer>,
): (event: SQSEvent, context: Context) => Promise<unknown> {
  const payOut = eachMessage({ schema: Payout, key: ({ body }) => body.payoutId }, async ({ body }, tx) => {
    if (!process.env.BANK_URL) throw new PermanentError('The shop has no bank. Deploy it with --context bankUrl=URL.');
    const { payoutId, accountId, cents } = body;
    const account = { TableName: process.env.ACCOUNTS_TABLE, Key: { id: accountId } };

    await tx.step('reserve', (tx) => {
      tx.add({ ...account, Add: { balance: -cents }, Min: { balance: 0 } }, { onConditionFailed: 'dead-letter' });
    });
    const { status } = await tx.call(
      'bank',
      ({ key, signal }) => bank.pay({ reference: key, accountId, cents }, signal),
      options,
    );

    if (status === 'declined') tx.add({ ...account, Add: { balance: cents } });
    tx.put({ TableName: process.env.PAYOUTS_TABLE, Item: { id: payoutId, accountId, cents, status } });
  });
  return middy().use(transactionalSqs()).handler(payOut);
}
