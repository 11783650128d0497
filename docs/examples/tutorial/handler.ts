import middy from '@middy/core';
import { eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import { z } from 'zod';

const CURRENCIES = ['EUR'];

const Payment = z.object({ id: z.string(), account: z.string(), cents: z.int(), currency: z.string() });

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Payment, key: ({ body }) => body.id }, ({ body }, tx) => {
      const { account, cents, currency } = body;
      if (!CURRENCIES.includes(currency)) throw new PermanentError(`We do not take ${currency}.`);
      tx.add({ TableName: process.env.BALANCES_TABLE, Key: { account }, Add: { [currency]: cents } });
    }),
  );
