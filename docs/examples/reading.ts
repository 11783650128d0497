import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import middy from '@middy/core';
import { byType, eachMessage, parseJson, transactionalSqs } from 'sqs-once';
import { z } from 'zod';

const TableName = process.env.ACCOUNTS_TABLE;
const Charge = z.object({ id: z.coerce.string(), account: z.string(), cents: z.int() });

export const charges = eachMessage({ schema: Charge, key: ({ body }) => body.id }, ({ body }, tx) => {
  tx.add({ TableName, Key: { id: body.account }, Add: { balance: body.cents } });
});

const Refund = z.object({ refundId: z.string(), account: z.string(), cents: z.int() });

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    byType(
      { type: ({ body }) => body.type },
      {
        'charge.succeeded': eachMessage({ schema: Charge, key: ({ body }) => body.id }, ({ body }, tx) => {
          tx.add({ TableName, Key: { id: body.account }, Add: { balance: body.cents } });
        }),
        'charge.refunded': eachMessage({ schema: Refund, key: ({ body }) => body.refundId }, ({ body }, tx) => {
          tx.add({ TableName, Key: { id: body.account }, Add: { balance: -body.cents } });
        }),
        'charge.pending': 'ignore',
      },
    ),
  );

async function decode(text: string): Promise<unknown> {
  const bytes = await promisify(gunzip)(Buffer.from(text, 'base64'));
  return parseJson(bytes.toString());
}

export const gzipped = eachMessage({ decode, schema: Charge, key: ({ body }) => body.id }, ({ body }, tx) => {
  tx.put({ TableName, Item: body });
});

export const stamped = eachMessage(
  {
    schema: Charge,
    key: ({ body }) => body.id,
    fingerprint: ({ body }) => [body.account, body.cents],
  },
  ({ body }, tx) => tx.put({ TableName, Item: body }),
);
