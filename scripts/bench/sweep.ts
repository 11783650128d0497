import { strict as assert } from 'node:assert';
import { createHash, randomUUID } from 'node:crypto';
import { marshall } from '@aws-sdk/util-dynamodb';
import { startLocalAws } from 'sqs-once/testing';
import { createQueue, createStore, STORE_TABLE } from '../local-resources.js';
import type { Sweeps } from './sweep-worker.js';
import { SMALL_HEAP, worker } from './worker.js';

const TIMEOUT_MS = 10_000;
const startSweeper = worker('sweep-worker.ts');

/** A producer's record with one message that is long overdue, as docs/formats.md describes it. */
function unsentRecord(id: number, queueUrl: string): object {
  const pk = `producer#bench#${id}`;
  const message = {
    id: createHash('sha256').update(`0#${pk}`).digest('base64url'),
    destinationName: 'out',
    destination: { queueUrl },
    body: JSON.stringify({ id, text: 'x'.repeat(1000) }),
    attributes: [],
  };
  return {
    pk,
    v: 1,
    createdAt: Date.now(),
    retentionSeconds: 60,
    writeId: randomUUID(),
    outbox: [message],
    dueShard: `outbox#${id % 16}`,
    dueAt: id,
  };
}

for (const backlog of [2000, 20_000]) {
  const aws = await startLocalAws();
  await createStore(aws);
  const queueUrl = await createQueue(aws, 'out');
  for (let id = 0; id < backlog; id++) {
    await aws.call('dynamodb', 'PutItem', { TableName: STORE_TABLE, Item: marshall(unsentRecord(id, queueUrl)) });
  }
  let keysRead = 0;
  aws.intercept((request, next) => {
    keysRead += request.input.RequestItems?.[STORE_TABLE].Keys.length ?? 0;
    return next();
  });

  const sweeper = await startSweeper(aws.endpoint, SMALL_HEAP);
  const { runs, peakMb } = await sweeper.call<Sweeps>(TIMEOUT_MS);
  await sweeper.stop();
  const longest = Math.max(...runs.map(({ ms }) => ms));
  const arrived = aws.peek(queueUrl).map(({ Body }) => Body);
  console.log(
    `${backlog} unsent: ${runs.length - 1} runs, the longest ${longest} ms of ${TIMEOUT_MS}; ${keysRead} records read; ${peakMb} MB at the peak`,
  );
  assert.equal(arrived.length, backlog, 'As many messages must arrive as were unsent');
  assert.equal(new Set(arrived).size, backlog, 'Each message must arrive once');
  assert.ok(longest < TIMEOUT_MS, 'Every run must end before its timeout');
  await aws.stop();
}
