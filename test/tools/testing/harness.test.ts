import { checkBackHandler, createProducer, PermanentError, RetryLater } from 'sqs-once';
import { ServiceError, startHarness } from 'sqs-once/testing';
import { afterEach, expect, test, vi } from 'vitest';
import { appliesOnce, survivesAnOutage, survivesCrashes } from '../../../docs/examples/testing.js';
import { consumer, count, start } from './setup.js';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test("the manual's first example holds", appliesOnce);
test("the manual's crash test holds", survivesCrashes);
test("the manual's outage example holds", survivesAnOutage);

test('retries come without a wait, and the handler sees the time that was skipped', async () => {
  const times = [];
  const handler = consumer(({ body, attempt, context }, tx) => {
    times.push([Date.now(), Date.parse(new Date().toISOString()), context.getRemainingTimeInMillis()]);
    if (attempt === 1) throw new RetryLater(3600);
    count(tx, body.id);
  });
  const app = await start({ consumers: { work: { handler } } });
  await app.send('work', { id: 'a' });

  expect(await app.drain()).toMatchObject([{ outcome: 'retried', delaySeconds: 3600 }, { outcome: 'committed' }]);
  const [first, second] = times;
  expect(second[0] - first[0]).toBeGreaterThanOrEqual(3_600_000);
  expect(second[1] - first[1]).toBeGreaterThanOrEqual(3_600_000);
  expect(second[2]).toBeGreaterThan(0);
  expect(Date.now()).toBeLessThan(second[0]);
});

test.each([false, true])('a dead letter shows its body, attributes and failure (fifo: %s)', async (fifo) => {
  const handler = consumer(() => {
    throw new Error('no luck');
  });
  const app = await start({ consumers: { work: { handler, fifo, maxAttempts: 2 } } });
  await app.send('work', { id: 'ä😀' }, { attributes: { text: 'x', number: 7, bytes: Uint8Array.of(1, 2) } });
  await app.send('work', 'not json');
  await app.drain();

  const letters = app.deadLetters('work').toSorted((a, b) => a.failure.reason.localeCompare(b.failure.reason));
  expect(letters).toMatchObject([
    {
      body: { id: 'ä😀' },
      attributes: { text: 'x', number: '7', bytes: Uint8Array.of(1, 2) },
      failure: { reason: 'AttemptsExhausted', attempts: 2, errorMessage: 'no luck' },
    },
    { body: 'not json', failure: { reason: 'InvalidMessage' } },
  ]);
});

test('an invocation that throws shows why, until the redrive policy moves its message', async () => {
  const handler = () => Promise.reject(new Error('bad wiring'));
  const app = await start({ consumers: { work: { handler } } });
  await app.send('work', { id: 'a' });

  const outcomes = await app.drain();
  expect(outcomes).toHaveLength(1000);
  expect(outcomes[0]).toMatchObject({ reason: 'InvocationFailed', error: expect.stringContaining('bad wiring') });
  expect(app.deadLetters('work')).toEqual([{ body: { id: 'a' }, attributes: {} }]);
});

test('every kind of destination shows what it was sent, once, even when the sweeper sends it again', async () => {
  const destinations = { a: 'queue', b: 'fifo-queue', c: 'topic', d: 'fifo-topic', e: 'bus' };
  const handler = consumer((_, tx) => {
    for (const [to, kind] of Object.entries(destinations)) {
      tx.publish(to, { to }, kind.startsWith('fifo') ? { groupId: 'g' } : {});
    }
  });
  const app = await start({ consumers: { work: { handler } }, destinations });
  const sends = [];
  app.aws.intercept(async (request, next) => {
    if (request.operation === 'PutEvents') sends.push(request);
    if (request.operation === 'UpdateItem' && sends.length === 1 && request.input.UpdateExpression.includes('REMOVE')) {
      throw new ServiceError('AccessDeniedException', 'No.');
    }
    return next();
  });
  await app.send('work', { id: 'a' });
  await app.drain();

  expect(sends).toHaveLength(2);
  for (const to of Object.keys(destinations)) {
    expect(app.published(to)).toMatchObject([{ id: expect.any(String), body: { to } }]);
  }
  expect(app.published('work')).toEqual([]);
});

test('drain gives up, with the cause, on an outbox that never empties and on a loop', async () => {
  const handler = consumer((_, tx) => tx.publish('out', 'x'));
  const echo = () => app.aws.call('sqs', 'SendMessage', { QueueUrl: process.env.LOOP, MessageBody: 'x' });
  const app = await start({
    consumers: { work: { handler }, loop: { handler: echo } },
    destinations: { out: 'queue' },
    env: { LOOP: { queueUrlOf: 'loop' } },
  });
  app.aws.intercept((request, next) => {
    if (request.operation === 'SendMessageBatch') throw new ServiceError('AccessDenied', 'Not this queue.');
    return next();
  });
  await app.send('work', { id: 'a' });
  await expect(app.drain()).rejects.toThrow(/unsent after 5 sweeps.*Not this queue/);
  await app.send('loop', 'x');
  await expect(app.drain()).rejects.toThrow(/in a loop/);
});

test("a producer's undecided half message is checked back and then consumed", async () => {
  const listener = { execute: async () => 'unknown', check: async () => 'commit' };
  const handler = ({ id }) => createProducer().sendInTransaction({ id, destination: 'work', body: { id } }, listener);
  const app = await start({
    producers: { shop: { handler, checkBack: checkBackHandler({ listener }) } },
    consumers: { work: { handler: consumer(({ body }, tx) => count(tx, body.id)) } },
  });

  expect(await app.invoke('shop', { id: 'a' })).toMatchObject({ decision: 'unknown' });
  await expect(app.invoke('shop', {})).rejects.toThrow(/id must be/);
  expect(app.published('work')).toEqual([]);
  await app.drain();
  expect(await app.items('ITEMS')).toEqual([{ id: 'a', n: 1 }]);
  expect(app.published('work')).toMatchObject([{ body: { id: 'a' } }]);
});

test('tables take a sort key or a whole definition, and keep a name that is set already', async () => {
  vi.stubEnv('EVENTS', 'read-at-import');
  const full = {
    KeySchema: [{ AttributeName: 'k', KeyType: 'HASH' }],
    AttributeDefinitions: [{ AttributeName: 'k', AttributeType: 'B' }],
  };
  const app = await start({ tables: { EVENTS: { id: 'S', at: 'N' }, FULL: full } });
  await app.put('EVENTS', { id: 'b', at: 1 }, { id: 'a', at: 10 }, { id: 'a', at: 9 });
  await app.put('FULL', { k: Uint8Array.of(1) });

  expect(process.env.EVENTS).toBe('read-at-import');
  expect((await app.items('EVENTS')).map(({ id, at }) => id + at)).toEqual(['a9', 'a10', 'b1']);
  expect(await app.items('FULL')).toEqual([{ k: Uint8Array.of(1) }]);
});

test.each([false, true])('output goes to logs, and is printed only if verbose (%s)', async (verbose) => {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const log = vi.spyOn(console, 'log').mockReturnValue();
  const handler = consumer(() => {
    console.log('hello %s', 'there');
    throw new PermanentError('no');
  });
  const app = await start({ consumers: { work: { handler } }, verbose });
  await app.send('work', { id: 'a' });
  await app.drain();

  expect(app.logs).toEqual(['hello there', expect.stringContaining('dead-lettered')]);
  expect([write.mock.calls.length, log.mock.calls.length]).toEqual(verbose ? [1, 1] : [0, 0]);
});

test('mistakes are named, and leave nothing behind', async () => {
  const before = { ...process.env };
  await expect(startHarness({ consumers: { work: {} } })).rejects.toThrow('"work" needs its Lambda handler');
  await expect(startHarness({ tables: { ITEMS: {} } })).rejects.toThrow('Cannot create ITEMS');
  await expect(startHarness({ destinations: { out: 'sqs' } })).rejects.toThrow('Use one of: queue');
  expect({ ...process.env }).toEqual(before);

  const app = await start({ consumers: { work: { handler() {} } } });
  await expect(app.send('wrok', {})).rejects.toThrow('no consumer "wrok". It has: work');
  await expect(startHarness({})).rejects.toThrow('Another harness is running');
});
