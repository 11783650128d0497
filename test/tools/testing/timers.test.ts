import { SQS } from '@aws-sdk/client-sqs';
import { crashTest } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { consumer, count, start, tables } from './setup.js';

const MINUTE = 60_000;
const DAY = 86_400_000;
const KINDS = ['queue', 'fifo-queue', 'topic', 'fifo-topic', 'bus'];
const destinations = Object.fromEntries(KINDS.map((kind) => [kind, kind]));
const groupOf = (kind) => (kind.startsWith('fifo') ? { groupId: 'g' } : {});

const schedule = consumer(({ body: { id, at } }, tx) => {
  for (const kind of KINDS) tx.publish(kind, { id }, { at: new Date(at), ...groupOf(kind) });
});
const idsAt = (app) => KINDS.map((kind) => app.published(kind).map(({ body }) => body.id));
const everywhere = (...ids) => KINDS.map(() => ids);

test('drain runs timers of up to a year to every kind of destination, and forgets nothing on the way', async () => {
  const app = await start({ consumers: { work: { handler: schedule } }, destinations });
  const now = app.aws.clock.now();
  for (const days of [365, 3, 100]) await app.send('work', { id: days, at: now + days * DAY });
  await app.send('work', 'not JSON');
  await app.drain();

  expect(idsAt(app)).toEqual(everywhere(3, 100, 365));
  expect(app.deadLetters('work')).toMatchObject([{ body: 'not JSON' }]);
  expect(app.aws.clock.now()).toBeGreaterThanOrEqual(now + 365 * DAY);
});

test.each([DAY, MINUTE])('until stops %i ms before a timer, and the next drain goes on', async (before) => {
  const app = await start({ consumers: { work: { handler: schedule } }, destinations });
  const at = app.aws.clock.now() + 3 * DAY;
  await app.send('work', { id: 'a', at });
  const outcomes = await app.drain({ until: new Date(at - before) });

  expect(outcomes).toMatchObject([{ outcome: 'committed' }]);
  expect(idsAt(app)).toEqual(everywhere());
  expect(app.aws.clock.now()).toBeGreaterThanOrEqual(at - before);
  expect(app.aws.clock.now()).toBeLessThan(at);
  await app.drain();
  expect(idsAt(app)).toEqual(everywhere('a'));
});

test('until includes a timer at that very time, and never turns the clock back', async () => {
  const app = await start({ consumers: { work: { handler: schedule } }, destinations });
  const at = app.aws.clock.now() + DAY;
  await app.send('work', { id: 'a', at });
  await app.drain({ until: new Date(at) });
  expect(app.published('topic')).toHaveLength(1);
  await app.drain({ until: new Date(0) });
  expect(app.aws.clock.now()).toBeGreaterThanOrEqual(at);
});

test.each([Date.now(), '2030-01-01', new Date(Number.NaN)])('until refuses %s', async (until) => {
  await expect((await start({})).drain({ until })).rejects.toThrow('`until` must be a valid Date');
});

test('a timer that repeats runs as far as until', async () => {
  const handler = consumer(({ body }, tx) => {
    count(tx, 'days');
    tx.publish('work', { id: body.id + 1 }, { at: new Date(Date.now() + DAY) });
  });
  const app = await start({ consumers: { work: { handler } } });
  await app.send('work', { id: 0 });
  await app.drain({ until: new Date(app.aws.clock.now() + 5.5 * DAY) });
  expect(await app.items('ITEMS')).toEqual([{ id: 'days', n: 6 }]);
});

test('many waits of different lengths are no loop, but an endless chain of them is', async () => {
  const later = (queue, DelaySeconds) =>
    sqs.sendMessage({ QueueUrl: process.env[queue], MessageBody: 'x', DelaySeconds });
  let received = 0;
  const app = await start({
    consumers: { many: { handler: () => void received++, batchSize: 1 }, chain: { handler: () => later('CHAIN', 60) } },
    env: { MANY: { queueUrlOf: 'many' }, CHAIN: { queueUrlOf: 'chain' } },
  });
  const sqs = new SQS(app.aws.clientConfig);
  for (let seconds = 1; seconds <= 600; seconds++) await later('MANY', seconds);
  await app.drain();
  expect(received).toBe(600);
  await later('CHAIN', 60);
  await expect(app.drain()).rejects.toThrow('drain({ until })');
});

test("a crash test's scenario can stop before a timer", async () => {
  const handler = consumer((_, tx) => tx.publish('topic', 'x', { at: new Date(Date.now() + 3 * DAY) }));
  const report = await crashTest({ tables, consumers: { work: { handler } }, destinations }, async (app) => {
    await app.send('work', { id: 'a' });
    await app.drain({ until: new Date(app.aws.clock.now() + DAY) });
    expect(app.published('topic')).toEqual([]);
  });
  expect(report.crashPoints.length).toBeGreaterThan(0);
});
