import { checkBackHandler, createProducer } from 'sqs-once';
import { ConnectionCut } from 'sqs-once/testing';
import { expect, test, vi } from 'vitest';
import { dispatch } from '../../lib/outbox/dispatch.js';
import { Store } from '../../lib/store/store.js';
import { createWorld, denied, lambdaContext } from '../support/world.js';
import { Random } from '../system/simulation/random.js';

async function setUp() {
  const world = await createWorld();
  const options = { ...world.shared, name: 'checkout' };
  // A new producer for each call, as if each ran on another instance.
  const transaction = (id, groupId = 'g') =>
    createProducer({ ...options }).transaction(id, (tx) => tx.publish('ordered', [id], { groupId }));
  const half = (id, groupId = 'g', decision = 'commit') =>
    createProducer({ ...options }).sendInTransaction(
      { id, destination: 'ordered', groupId, body: [id] },
      { execute: () => decision },
    );
  return {
    world,
    options,
    calls: { transaction, half },
    transaction,
    arrived: () => [...new Set(world.bodies(world.orderedUrl).flat())],
    unsent: async () => (await world.scan('store')).filter(({ outbox }) => outbox),
    sweepLater() {
      world.skip(601);
      return world.sweep();
    },
  };
}

const REPEATABLE = ['SendFailed', 'DeadlineReached'];
const upTo = (count) => Array.from({ length: count }, (_, id) => id);

test.each([
  ['transaction', 'transaction'],
  ['transaction', 'half'],
  ['half', 'transaction'],
  ['half', 'half'],
])('a %s whose send failed is not overtaken by the next %s', async (first, second) => {
  const { world, calls, arrived, unsent } = await setUp();
  world.fault('SendMessageBatch', denied, 1);
  await calls[first]('created');
  await calls[second]('cancelled');
  expect(world.bodies(world.orderedUrl).flat()).toEqual(['created', 'cancelled']);
  expect(await unsent()).toEqual([]);

  await calls[second]('refunded');
  expect(arrived()).toEqual(['created', 'cancelled', 'refunded']);
});

test('order costs a healthy call one read, and no write', async () => {
  const { world, transaction } = await setUp();
  await transaction(1);
  const operations = world.requests.map(({ operation }) => operation);
  expect(operations).toEqual(['GetItem', 'PutItem', 'GetItem', 'SendMessageBatch', 'UpdateItem']);
});

test('a backlog holds only its own group', async () => {
  const { world, transaction, arrived } = await setUp();
  world.fault('SendMessageBatch', (input, next) => (input.Entries[0].MessageGroupId === 'g' ? denied() : next()));
  await transaction(1);
  await transaction(2, 'h');
  expect(arrived()).toEqual([2]);
});

test('after a long outage a call helps with ten, and the sweeper sends the rest in order', async () => {
  const { world, transaction, arrived, unsent, sweepLater } = await setUp();
  const heal = world.fault('SendMessageBatch', denied);
  for (const id of upTo(120)) await transaction(id);
  await sweepLater();
  heal();
  await transaction(120);
  expect(arrived()).toEqual(upTo(10));

  await sweepLater();
  expect(world.bodies(world.orderedUrl).flat()).toEqual(upTo(121));
  expect(await unsent()).toEqual([]);
});

test("an operator's retry of the last sends those before it first", async () => {
  const { world, transaction, arrived } = await setUp();
  const heal = world.fault('SendMessageBatch', denied);
  for (const id of upTo(3)) await transaction(id);
  heal();
  const store = new Store(world.dynamodb, 'store');
  await dispatch({ store, clients: world.shared }, [await store.read('producer#checkout#2')]);
  expect(arrived()).toEqual(upTo(3));
});

test('a half message that a check commits goes behind the backlog', async () => {
  const { world, options, calls, arrived } = await setUp();
  world.fault('SendMessageBatch', denied, 1);
  await calls.transaction(0);
  await calls.half(1, 'g', 'unknown');
  world.skip(61);
  await checkBackHandler({ ...options, listener: { check: () => 'commit' } })({}, lambdaContext());
  expect(arrived()).toEqual([0, 1]);
});

test.each(['transaction', 'half'])('a %s that cannot store its place rejects, and a repeat takes one', async (kind) => {
  const { world, calls, arrived } = await setUp();
  const heal = world.fault('SendMessageBatch', denied);
  const healStore = world.fault('UpdateItem', (input, next) =>
    input.Key.pk.S.startsWith('place') ? denied() : next(),
  );
  await expect(calls[kind](0)).rejects.toMatchObject({ name: 'SendFailed' });
  healStore();
  await calls[kind](0);
  heal();
  await calls[kind](1);
  expect(arrived()).toEqual([0, 1]);
});

test('a call whose place is closed before it fills it draws another', async () => {
  const { world, transaction, arrived } = await setUp();
  world.fault('SendMessageBatch', denied, 1);
  let overlapping;
  world.fault('UpdateItem', async (input, next) => {
    if (input.Key.pk.S.startsWith('place') && !overlapping) {
      overlapping = transaction('overlapping');
      await overlapping;
    }
    return next();
  });
  await transaction('first');
  await transaction('later');
  expect(arrived()).toEqual(['overlapping', 'first', 'later']);
});

test('nothing is sent while the backlog cannot be read', async () => {
  const { world, transaction, arrived, sweepLater } = await setUp();
  world.fault('SendMessageBatch', denied, 1);
  await transaction(0);
  const heal = world.fault('GetItem', (input, next) => (input.Key.pk.S.startsWith('backlog') ? denied() : next()));
  await transaction(1);
  expect(arrived()).toEqual([]);
  heal();
  await sweepLater();
  expect(arrived()).toEqual([0, 1]);
});

test("one outbox keeps its order through two names for one queue, when the first's entry fails", async () => {
  const { world, options, arrived, sweepLater } = await setUp();
  const destinations = { a: { queueUrl: world.orderedUrl }, b: { queueUrl: world.orderedUrl, maxBytes: 2048 } };
  const heal = world.fault('SendMessageBatch', (input, next) =>
    input.Entries[0].MessageBody === '["a"]' ? { Failed: [{ Id: '0', Code: 'InternalError' }] } : next(),
  );
  await createProducer({ ...options, destinations }).transaction(1, (tx) => {
    for (const name of ['a', 'b']) tx.publish(name, [name], { groupId: 'g' });
  });
  heal();
  await sweepLater();
  expect(arrived()).toEqual(['a', 'b']);
});

test.each([1, 2, 3, 4])('seed %i: callers and sweeps at once, under faults, keep every call in order', async (seed) => {
  const { world, calls, arrived, unsent, sweepLater } = await setUp();
  const random = new Random(seed);
  const flaky = (chance) => (_input, next) => {
    if (random.chance(chance)) return denied();
    return random.chance(0.1) ? next().then(() => new ConnectionCut()) : next();
  };
  const heals = [world.fault('SendMessageBatch', flaky(0.5)), world.fault('UpdateItem', flaky(0.1))];
  const resolved = [];
  const resolvedBefore = new Map();
  async function caller(name) {
    for (const id of upTo(8).map((n) => `${name}${n}`)) {
      resolvedBefore.set(id, [...resolved]);
      const call = random.chance(0.5) ? calls.transaction : calls.half;
      // A neighbour's jump to the next sweep can use up this call's time.
      await vi.waitUntil(() => call(id).catch(({ name }) => void expect(name).toBeOneOf(REPEATABLE)), {
        timeout: 30_000,
      });
      resolved.push(id);
      if (random.chance(0.2)) await sweepLater().catch(() => {});
    }
  }
  await Promise.all([...'abc'].map(caller));
  for (const heal of heals) heal();
  await sweepLater();

  const order = arrived();
  expect(order).toHaveLength(24);
  expect(order.filter((id, at) => resolvedBefore.get(id).some((earlier) => order.indexOf(earlier) > at))).toEqual([]);
  expect(await unsent()).toEqual([]);
});
