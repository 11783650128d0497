import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';

export const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ key: ({ body }) => body.voteId }, ({ body }, tx) => {
      tx.add({ TableName: process.env.TALLY_TABLE, Key: { id: body.choice }, Add: { votes: 1 } });
    }),
  );
