import { createProducer } from 'sqs-once';
import { ConnectionCut } from 'sqs-once/testing';
import { expect, test, vi } from 'vitest';
import { createWorld, credit, denied } from '../support/world.js';

const checkOut = (tx) => {
  credit({ body: {} }, tx);
  tx.publish('out', { orderId: 'o1' });
};

test('a transaction commits and sends once for each id, and a repeat is not staged', async () => {
  const world = await createWorld();
  const [producer, stage] = [createProducer({ ...world.shared, name: 'checkout' }), vi.fn(checkOut)];
  expect([await producer.transaction('o1', stage), await producer.transaction('o1', stage)]).toEqual([
    'committed',
    'duplicate',
  ]);
  expect([stage.mock.calls.length, await world.balance(), world.bodies(world.outUrl)]).toEqual([
    1,
    5,
    [{ orderId: 'o1' }],
  ]);
});

test('two calls at once commit once, under one outgoing id', async () => {
  const world = await createWorld();
  world.aws.transactionMs = 20;
  const producer = createProducer({ ...world.shared, name: 'checkout' });
  const results = await Promise.all([producer.transaction('o1', checkOut), producer.transaction('o1', checkOut)]);
  expect([results.sort(), await world.balance(), new Set(world.outgoingIds()).size]).toEqual([
    ['committed', 'duplicate'],
    5,
    1,
  ]);
});

test('a commit whose replies are lost is still its own', async () => {
  const world = await createWorld();
  world.fault('TransactWriteItems', (_input, next) => next().then(() => new ConnectionCut()));
  expect(await createProducer({ ...world.shared, name: 'checkout' }).transaction('o1', checkOut)).toBe('committed');
});

test('a failed send does not fail the call, and a repeat sends what is left', async () => {
  const world = await createWorld();
  const producer = createProducer({ ...world.shared, name: 'checkout' });
  world.fault('SendMessageBatch', denied, 1);
  expect([await producer.transaction('o1', checkOut), world.outgoingIds()]).toEqual(['committed', []]);
  await producer.transaction('o1', checkOut);
  expect(world.outgoingIds()).toHaveLength(1);
});

test('a false condition rejects, and leaves the id free', async () => {
  const world = await createWorld();
  const producer = createProducer({ ...world.shared, name: 'checkout' });
  const guarded = (tx) =>
    tx.check({ TableName: 'accounts', Key: { id: 'a' }, ConditionExpression: 'attribute_exists(id)' });
  await expect(producer.transaction('o1', guarded)).rejects.toMatchObject({ name: 'ConditionFailed' });
  expect(await producer.transaction('o1', checkOut)).toBe('committed');
});

test('a consumer, a producer and a half message of one name and key do not collide', async () => {
  const world = await createWorld();
  const producer = createProducer({ ...world.shared, name: 'payments' });
  await producer.transaction('o1', checkOut);
  await producer.sendInTransaction({ id: 'o1', destination: 'out', body: 1 }, { execute: () => 'commit' });
  await world.send({ id: 'o1' });
  await world.poll(world.lambda((_message, tx) => checkOut(tx)));
  expect([await world.balance(), new Set(world.outgoingIds()).size]).toEqual([10, 3]);
});

test.each([undefined, '', 2 ** 53, {}])('the id %j is refused', async (id) => {
  const world = await createWorld();
  await expect(createProducer({ ...world.shared, name: 'checkout' }).transaction(id, checkOut)).rejects.toThrow(
    'The id must be',
  );
});
