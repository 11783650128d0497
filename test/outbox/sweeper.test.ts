import { DeleteQueueCommand } from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { createProducer } from 'sqs-once';
import { expect, test } from 'vitest';
import { createWorld, denied } from '../support/world.js';

/** Commits records whose sends fail, and lets them fall due. */
async function leaveUnsent(world, count, destination = 'out') {
  const producer = createProducer({ ...world.shared, name: destination });
  const heal = world.fault('SendMessageBatch', denied);
  await pLimit(10).map(Array(count).keys(), (id) =>
    producer.transaction(id, (tx) => tx.publish(destination, { id }, { groupId: 'g' })),
  );
  heal();
  world.requests.length = 0;
}

const keysRead = (world) => world.sent('BatchGetItem').flatMap(({ RequestItems }) => RequestItems.store.Keys);

test('among 1,000 sent records, the sweep reads the 3 unsent', async () => {
  const world = await createWorld();
  await leaveUnsent(world, 3);
  for (let id = 0; id < 1000; id++) {
    await world.aws.call('dynamodb', 'PutItem', {
      TableName: 'store',
      Item: { pk: { S: `producer#old#${id}` }, v: { N: '1' } },
    });
  }
  let scanned = 0;
  world.fault('Query', async (_input, next) => {
    const output = await next();
    scanned += output.ScannedCount;
    return output;
  });
  expect(await world.sweep()).toMatchObject({ sent: 0 });
  world.skip(40);

  expect(await world.sweep()).toMatchObject({ sent: 3, failed: 0 });
  expect([scanned, keysRead(world).length, world.sent('Scan'), world.outgoingIds().length]).toEqual([3, 3, [], 3]);
  expect(world.metrics().at(-1)).toMatchObject({ Store: 'store', Sent: 3, SendFailures: 0 });
  expect(world.metrics().at(-1).OldestUnsentSeconds).toBeGreaterThanOrEqual(40);
});

test('two sweepers at once send each message once', async () => {
  const world = await createWorld();
  await leaveUnsent(world, 20);
  world.skip(31);
  const results = await Promise.all([world.sweep(), world.sweep()]);
  expect([results[0].sent + results[1].sent, world.outgoingIds().length]).toEqual([20, 20]);
});

test('a deleted destination backs off, starves no healthy one, and loses nothing', async () => {
  const world = await createWorld();
  await leaveUnsent(world, 5, 'ordered');
  await leaveUnsent(world, 5, 'out');
  await world.sqs.send(new DeleteQueueCommand({ QueueUrl: world.orderedUrl }));
  const failuresByMinute = [];
  for (let minute = 0; minute < 8; minute++) {
    world.skip(61);
    failuresByMinute.push((await world.sweep()).failed);
  }
  expect([world.outgoingIds().length, failuresByMinute]).toEqual([5, [5, 5, 0, 5, 0, 0, 0, 5]]);
  expect((await world.scan('store')).filter(({ outbox, expiresAt }) => outbox && !expiresAt)).toHaveLength(5);

  await world.createQueue('ordered.fifo');
  world.skip(601);
  await world.sweep();
  expect(world.outgoingIds(world.orderedUrl)).toHaveLength(5);
});

test('a backlog drains page by page, and a run stops at its deadline', async () => {
  const world = await createWorld();
  await leaveUnsent(world, 150);
  world.skip(31);
  const heal = world.fault('SendMessageBatch', (_input, next) => next().finally(() => world.skip(56)), 1);
  const first = await world.sweep(60_000);
  heal();
  const second = await world.sweep();

  expect(first.sent).toBeGreaterThan(0);
  expect(first.sent).toBeLessThanOrEqual(100);
  expect([first.sent + second.sent, new Set(world.outgoingIds()).size]).toEqual([150, 150]);
});

test('the index only nominates', async () => {
  const world = await createWorld();
  await leaveUnsent(world, 1);
  world.skip(31);
  await world.sweep();
  world.fault('Query', () => ({ Items: [{ pk: { S: 'producer#out#0' } }, { pk: { S: 'producer#out#gone' } }] }));
  expect([(await world.sweep()).sent, world.outgoingIds().length]).toEqual([0, 1]);
});

test('a record of an unknown format fails the run, after the others are sent', async () => {
  const world = await createWorld();
  await leaveUnsent(world, 2);
  await world.put({ pk: 'future', v: 99, dueShard: 'outbox#0', dueAt: 1 }, 'store');
  world.skip(31);
  await expect(world.sweep()).rejects.toThrow('format version 99');
  expect(world.outgoingIds()).toHaveLength(2);
});
