import { PermanentError } from 'sqs-once';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { createWorld, credit } from '../support/world.js';

const obey = (message, tx) => {
  if (message.key === 'permanent') throw new PermanentError('no');
  if (message.key === 'transient') throw new Error('later');
  credit(message, tx);
};

test('each failure is one log line, and each batch one metric line', async () => {
  const world = await createWorld();
  const ids = await world.sendAll(['good', 'good', 'permanent', 'transient'].map((id) => ({ id })));
  world.skip(2);
  await world.poll(world.lambda(obey));

  expect(world.logs()).toMatchObject([
    { level: 'ERROR', consumer: 'payments', outcome: 'dead-lettered', reason: 'PermanentError', messageId: ids[2] },
    { level: 'WARN', outcome: 'retried', errorMessage: 'later', key: 'transient', attempt: 1 },
  ]);
  const [line, ...more] = world.metrics();
  expect(more).toEqual([]);
  expect(line).toMatchObject({
    Consumer: 'payments',
    Committed: 1,
    Duplicate: 1,
    Retried: 1,
    DeadLettered: 1,
    Conflicts: 0,
  });
  expect(line.Latency[0]).toBeGreaterThanOrEqual(2000);
  const [{ Namespace, Dimensions, Metrics }] = line._aws.CloudWatchMetrics;
  expect(Namespace).toBe('sqs-once');
  expect(Dimensions).toEqual([['Consumer', 'Store']]);
  const names = Metrics.map(({ Name }) => Name);
  expect(names).toEqual(
    expect.arrayContaining(['Committed', 'Duplicate', 'Retried', 'DeadLettered', 'Conflicts', 'Latency']),
  );
  expect(Object.keys(line)).toEqual(expect.arrayContaining(names));
});

test('a large batch keeps to the 100 values that a metric may have', async () => {
  const world = await createWorld();
  await world.sendAll(Array.from({ length: 101 }, (_, id) => ({ id })));
  await world.poll();
  expect(world.metrics()[0].Committed).toBe(101);
  expect(world.metrics()[0].Latency.length).toBeGreaterThanOrEqual(50);
  expect(world.metrics()[0].Latency.length).toBeLessThanOrEqual(100);
});

test('no log line quotes a body; the dead letter may', async () => {
  const world = await createWorld();
  const schema = v.object({ id: v.string(), card: v.optional(v.number()), thrown: v.optional(v.string()) });
  await world.sendAll(['SECRET', { id: 'p1', card: 'SECRET' }, { id: 'p2', thrown: 'SECRET' }]);
  await world.poll(world.lambda(({ body }) => Promise.reject(body), { decoding: { schema } }));
  expect(world.logs()).toHaveLength(3);
  expect(world.stdout.join()).not.toContain('SECRET');
  expect(world.failures().map(({ errorMessage }) => errorMessage.includes('SECRET'))).toEqual([true, true]);
});

test('a logger that throws changes no outcome', async () => {
  const world = await createWorld();
  const [, transient] = await world.sendAll([{ id: 'good' }, { id: 'transient' }]);
  const warn = () => JSON.parse('{');
  expect((await world.poll(world.lambda(obey, { logger: { warn } }))).failed).toEqual([transient]);
});
