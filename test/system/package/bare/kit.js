import middy from '@middy/core';
import { eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import { crashTest, startHarness } from 'sqs-once/testing';

const handler = middy()
  .use(transactionalSqs())
  .handler(
    eachMessage({ key: ({ body }) => body.voteId }, ({ body }, tx) => {
      if (!body.choice) throw new PermanentError('The ballot is blank.');
      tx.add({ TableName: process.env.TALLY_TABLE, Key: { id: body.choice }, Add: { votes: 1 } });
    }),
  );
const system = { consumers: { votes: { handler } }, tables: { TALLY_TABLE: { id: 'S' } } };
const vote = { voteId: 'v-1', choice: 'tea' };

const app = await startHarness(system);
const outcomes = [];
for (const body of [vote, vote, { voteId: 'v-2' }]) {
  await app.send('votes', body);
  outcomes.push(...(await app.drain()).map(({ outcome }) => outcome));
}
const tally = await app.items('TALLY_TABLE');
await app.stop();

const { crashPoints } = await crashTest(system, (crashing) => crashing.send('votes', vote));
console.log(JSON.stringify({ outcomes, tally, crashPoints: crashPoints.length }));
