import { PermanentError } from 'sqs-once';
import { expect, test } from 'vitest';
import { createWorld, credit, denied } from '../support/world.js';

async function fifoWorld(...names) {
  const world = await createWorld({ fifo: true });
  const ids = {};
  for (const id of names) ids[id] = await world.send({ id }, { group: id[0] });
  const ran = [];
  const lambda = (failure, options) =>
    world.lambda((message, tx) => {
      ran.push(message.key);
      const error = failure(message);
      if (error) throw error;
      credit(message, tx);
    }, options);
  return { world, ids, ran, lambda };
}

test('a retry holds back its group and no other, and the group comes back in order', async () => {
  const { world, ids, ran, lambda } = await fifoWorld('A1', 'B1', 'A2', 'B2');
  const { failed } = await world.poll(lambda(({ key }) => key === 'A1' && new Error('later')));
  expect([failed.sort(), ran, await world.balance()]).toEqual([[ids.A1, ids.A2].sort(), ['A1', 'B1', 'B2'], 10]);

  await world.again(lambda(() => false));
  expect([ran.slice(3), await world.balance()]).toEqual([['A1', 'A2'], 20]);
});

test('groups run side by side, and a handler sees the commit before it', async () => {
  const { world } = await fifoWorld('A1', 'A2', 'B1');
  let release;
  const otherGroupRan = new Promise((resolve) => (release = resolve));
  const seen = [];
  await world.poll(
    world.lambda(async (message, tx) => {
      if (message.key === 'B1') return release();
      await otherGroupRan;
      seen.push(await world.balance());
      credit(message, tx);
    }),
  );
  expect(seen).toEqual([undefined, 5]);
});

test.each([
  [true, ['A1']],
  [false, ['A1', 'A2']],
])('after a permanent failure, with the DLQ refusing: %s, these run: %j', async (refusing, expected) => {
  const { world, ran, lambda } = await fifoWorld('A1', 'A2');
  if (refusing) world.fault('SendMessage', denied);
  await world.poll(lambda(({ key }) => key === 'A1' && new PermanentError('no')));
  expect([ran, world.queued().length]).toEqual([expected, refusing ? 2 : 0]);
});

test('a held-back message has not used up its attempts', async () => {
  const { world, ids, lambda } = await fifoWorld('A1', 'A2');
  const attempts = [];
  const failing = lambda(({ key, attempt }) => attempts.push(`${key}#${attempt}`) && new Error('down'), {
    maxAttempts: 3,
  });
  for (const _receive of [1, 2, 3]) await world.again(failing);

  expect(attempts).toEqual(['A1#1', 'A1#2', 'A1#3', 'A2#1']);
  expect(world.failures()).toMatchObject([{ key: 'A1', reason: 'AttemptsExhausted', attempts: 3 }]);
  expect(world.queued().map(({ MessageId }) => MessageId)).toEqual([ids.A2]);
});

test('a group id on a standard queue holds nothing back', async () => {
  const world = await createWorld();
  const first = await world.send({ id: 'p1' }, { group: 'tenant' });
  await world.send({ id: 'p2' }, { group: 'tenant' });
  const lambda = world.lambda((message, tx) =>
    message.key === 'p1' ? Promise.reject(new Error('later')) : credit(message, tx),
  );
  expect([(await world.poll(lambda)).failed, await world.balance()]).toEqual([[first], 5]);
});
