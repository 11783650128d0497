// One invocation in a process of its own, so that a message can really kill it.
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import middy from '@middy/core';
import { eachMessage, transactionalSqs, transportId } from 'sqs-once';

const { event, options, now } = JSON.parse(await text(process.stdin));
const realNow = Date.now;
const aheadMs = now - realNow();
Date.now = () => realNow() + aheadMs;

const die = () => process.kill(process.pid, 'SIGKILL');
const schema = { '~standard': { validate: (value) => (value.kills === 'in its schema' ? die() : { value }) } };

export const handler = middy()
  .use(transactionalSqs(options))
  .handler(
    eachMessage({ schema, key: transportId }, async ({ body }, tx) => {
      if (body.kills === 'after the others have committed') await setTimeout(400);
      if (body.kills) die();
      const add = () => tx.add({ TableName: 'accounts', Key: { id: 'a' }, Add: { balance: 5 } });
      if (!body.lines) return add();
      body.lines.forEach(async () => {
        await tx.get({ TableName: 'accounts', Key: { id: 'a' } });
        add();
      });
    }),
  );

const response = await handler(event, { awsRequestId: 'request-1', getRemainingTimeInMillis: () => 30_000 });
process.stderr.write(JSON.stringify(response));
