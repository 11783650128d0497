import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';
import * as v from 'valibot';

const Vote = v.object({ voteId: v.string(), choice: v.string() });

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ schema: Vote, key: ({ body }) => body.voteId }, ({ body }, tx) => {
      tx.add({ TableName: process.env.TALLY_TABLE, Key: { id: body.choice }, Add: { votes: 1 } });
      tx.publish('counted', body);
    }),
  );
