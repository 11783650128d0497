import { checkBackHandler, createProducer } from 'sqs-once';
import { ConnectionCut } from 'sqs-once/testing';
import { describe, expect, test, vi } from 'vitest';
import { createWorld, deferred, denied, lambdaContext, never } from '../support/world.js';

const ORDER = { id: 'o1', destination: 'out', body: { cents: 5, note: 'é💶' } };

async function setUp(limits = {}) {
  const world = await createWorld();
  const options = { ...world.shared, name: 'checkout', ...limits };
  const producer = createProducer(options);
  return {
    world,
    send: (execute, message = ORDER, arg?) => producer.sendInTransaction(message, { execute }, arg),
    checkAfter(seconds, check, more = {}) {
      world.skip(seconds);
      return checkBackHandler({ ...options, ...more, listener: { check } })({}, lambdaContext());
    },
    delivered: () => world.bodies(world.outUrl),
  };
}

test.each([
  ['commit', true, [ORDER.body]],
  ['rollback', true, []],
  ['unknown', false, []],
])('execute says %s', async (decision, recorded, bodies) => {
  const { world, send, checkAfter, delivered } = await setUp();
  const execute = vi.fn(async () => {
    expect([delivered(), (await world.scan('store'))[0].state]).toEqual([[], 'prepared']);
    return decision;
  });
  expect(await send(execute, ORDER, 'arg')).toEqual({ decision, recorded });
  expect(execute).toHaveBeenCalledWith(expect.objectContaining(ORDER), 'arg');

  expect((await checkAfter(3600, () => 'unknown')).checked).toBe(recorded ? 0 : 1);
  await world.sweep();
  expect(delivered()).toEqual(bodies);
  expect('expiresAt' in (await world.scan('store'))[0]).toBe(recorded);
});

describe('the prepare', () => {
  test.each([
    ['fails', denied, 0],
    ['has an unknown outcome', (_input, next) => next().then(() => new ConnectionCut()), 1],
  ])('%s: execute does not run, and a check resolves what is left', async (_name, fault, checked) => {
    const { world, send, checkAfter, delivered } = await setUp();
    world.fault('PutItem', fault);
    const execute = vi.fn();
    await expect(send(execute)).rejects.toThrow();
    expect((await checkAfter(61, () => 'rollback')).checked).toBe(checked);
    expect([execute.mock.calls, delivered(), (await world.scan('store')).filter(({ dueAt }) => dueAt)]).toEqual([
      [],
      [],
      [],
    ]);
  });

  test.each(
    [
      [{ delaySeconds: 1 }, 'no delaySeconds'],
      [{ at: new Date() }, 'no `at`'],
      [{ destination: 'nope' }, 'no destination "nope"'],
      [{ body: 'x'.repeat(409_000) }, '400 KB'],
      [{ id: '' }, 'The id must be'],
    ].map(([change, cause]) => ({ change, cause })),
  )('refuses before execute: $cause', async ({ change, cause }) => {
    const { send } = await setUp();
    const execute = vi.fn();
    await expect(send(execute, { ...ORDER, ...change })).rejects.toThrow(cause);
    expect(execute).not.toHaveBeenCalled();
  });
});

test.each([
  ['throws', () => Promise.reject(new Error('connection lost'))],
  ['times out', never],
  ['forgets to answer', () => {}],
])('a callback that %s means unknown, never rollback', async (_name, callback) => {
  const { send, checkAfter, delivered } = await setUp({ callbackTimeoutSeconds: 0.05 });
  expect(await send(callback)).toEqual({ decision: 'unknown', recorded: false, error: expect.any(Error) });
  expect(await checkAfter(61, callback)).toMatchObject({ checked: 1, failed: 1 });
  await checkAfter(61, () => 'commit');
  expect(delivered()).toEqual([ORDER.body]);
});

test('if recording the decision fails, a check of that name closes the gap, with the message alone', async () => {
  const { world, send, checkAfter, delivered } = await setUp();
  let heal;
  const execute = () => {
    heal = world.fault('PutItem', denied);
    return 'commit';
  };
  expect(await send(execute, ORDER, 'arg')).toMatchObject({ decision: 'commit', recorded: false });
  heal();
  const check = vi.fn(() => 'commit');
  await checkAfter(61, check, { name: 'another' });
  expect(check).not.toHaveBeenCalled();

  await checkAfter(0, check);
  expect([check.mock.calls, delivered()]).toEqual([[[expect.objectContaining(ORDER)]], [ORDER.body]]);
});

test('a committed message whose send fails is an ordinary outbox record', async () => {
  const { world, send, delivered } = await setUp();
  world.fault('SendMessageBatch', denied, 1);
  expect(await send(() => 'commit')).toEqual({ decision: 'commit', recorded: true });
  world.skip(31);
  await world.sweep();
  expect(delivered()).toEqual([ORDER.body]);
});

describe('a check and a running execute', () => {
  test("no check comes before execute's time limit", async () => {
    const { send, checkAfter } = await setUp({ checkAfterSeconds: 1, callbackTimeoutSeconds: 100 });
    await send(() => 'unknown');
    expect([
      (await checkAfter(90, () => 'rollback')).checked,
      (await checkAfter(12, () => 'rollback')).checked,
    ]).toEqual([0, 1]);
  });

  test('a late commit wins over a rollback', async () => {
    const { send, checkAfter, delivered } = await setUp({ callbackTimeoutSeconds: 0.05 });
    const slow = deferred();
    expect((await send(() => slow.promise)).decision).toBe('unknown');
    await checkAfter(61, () => 'rollback');
    slow.resolve('commit');
    await expect.poll(async () => [delivered(), (await checkAfter(0, never)).checked]).toEqual([[ORDER.body], 0]);
  });

  test('a rollback about an earlier try does not touch a new one', async () => {
    const { send, checkAfter, delivered } = await setUp();
    await send(() => 'unknown');
    await checkAfter(61, () => send(() => 'unknown').then(() => 'rollback'));
    await checkAfter(61, () => 'commit');
    expect(delivered()).toEqual([ORDER.body]);
  });

  test("a second call's rollback does not bury a first that may have committed", async () => {
    const { send, checkAfter, delivered } = await setUp();
    await send(() => 'unknown');
    expect(await send(() => 'rollback')).toEqual({ decision: 'rollback', recorded: false });
    await checkAfter(61, () => 'commit');
    expect(delivered()).toEqual([ORDER.body]);
  });
});

describe('a rollback after the message was sent is a contradiction', () => {
  const loud = (world) => [world.logs().at(-1), world.metrics().find(({ Contradictions }) => Contradictions)];
  const reported = [
    { level: 'ERROR', errorName: 'Contradiction', id: 'o1' },
    { Producer: 'checkout', Contradictions: 1 },
  ];

  test('from execute', async () => {
    const { world, send, checkAfter } = await setUp();
    await expect(send(() => checkAfter(61, () => 'commit').then(() => 'rollback'))).rejects.toMatchObject({
      name: 'Contradiction',
    });
    expect(loud(world)).toMatchObject(reported);
  });

  test('from a check', async () => {
    const { world, send, checkAfter, delivered } = await setUp();
    await send(() => 'unknown');
    await checkAfter(61, () => send(() => 'commit').then(() => 'rollback'));
    expect([loud(world), delivered()]).toMatchObject([reported, [ORDER.body]]);
  });
});

describe('the same id again', () => {
  test.each([
    ['commit', 0],
    ['rollback', 1],
    ['unknown', 1],
  ])('after %s runs execute %i times, and makes one message', async (first, runs) => {
    const { send, delivered } = await setUp();
    await send(() => first);
    const execute = vi.fn(() => 'commit');
    const reordered = { ...ORDER, body: { note: ORDER.body.note, cents: 5 } };
    expect(await send(execute, reordered)).toEqual({ decision: 'commit', recorded: true });
    expect([execute.mock.calls.length, delivered()]).toEqual([runs, [ORDER.body]]);
  });

  test.each(['commit', 'rollback', 'unknown'])('with another payload is refused after %s', async (first) => {
    const { send } = await setUp();
    await send(() => first);
    const execute = vi.fn();
    await expect(send(execute, { ...ORDER, body: { cents: 500 } })).rejects.toMatchObject({ name: 'KeyReused' });
    expect(execute).not.toHaveBeenCalled();
  });
});

test('checks back off, and after maxChecks the message is parked, never dropped', async () => {
  const { world, send, checkAfter, delivered } = await setUp({ maxChecks: 3 });
  await send(() => 'unknown');
  const checked = [];
  for (let minute = 0; minute < 6; minute++) checked.push((await checkAfter(61, () => 'unknown')).checked);
  expect(checked).toEqual([1, 1, 0, 1, 0, 0]);

  expect(await checkAfter(1e7, () => 'commit')).toEqual({ checked: 0, failed: 0, parked: 1 });
  expect(world.metrics().at(-1)).toMatchObject({ Producer: 'checkout', Parked: 1 });
  const [{ state, expiresAt, half }] = await world.scan('store');
  expect([state, expiresAt, JSON.parse(half.message.body), delivered()]).toEqual(['parked', undefined, ORDER.body, []]);
});

test('a run admits checksPerRun checks, checkConcurrency at a time, and two runs share them', async () => {
  const { send, checkAfter, delivered } = await setUp();
  for (let id = 0; id < 9; id++) await send(() => 'unknown', { ...ORDER, id });
  let [running, most] = [0, 0];
  const check = async () => {
    most = Math.max(most, ++running);
    await vi.waitUntil(() => most >= 2, { timeout: 5000, interval: 5 });
    await new Promise((resolve) => setTimeout(resolve, 20));
    running--;
    return 'commit';
  };
  expect((await checkAfter(61, check, { checksPerRun: 5, checkConcurrency: 2 })).checked).toBe(5);
  expect(most).toBe(2);
  const both = await Promise.all([checkAfter(0, check), checkAfter(0, check)]);
  expect([both[0].checked + both[1].checked, delivered().length]).toEqual([4, 9]);
});

test.each(['checkAfterSeconds', 'callbackTimeoutSeconds', 'maxChecks', 'checkConcurrency', 'checksPerRun'])(
  '%s must be positive',
  (limit) => {
    for (const value of [0, -1, Number.NaN]) {
      expect(() => checkBackHandler({ name: 'checkout', listener: { check: never }, [limit]: value })).toThrow(limit);
    }
  },
);
