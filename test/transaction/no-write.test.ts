import { ConnectionCut, ServiceError } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { createWorld } from '../support/world.js';
import { handleBatch } from './support.js';

const notify = (_message, tx) => tx.publish('out', {});
const lostReply = (_input, next) =>
  next().then(
    () => new ConnectionCut(),
    () => new ConnectionCut(),
  );

test.each([
  ['nothing', (_input, next) => next(), 1],
  ["a lost reply, and the SDK's retry finds the record", lostReply, 1],
  ['the loss of every reply', lostReply, Number.POSITIVE_INFINITY],
  ['lost requests', () => new ConnectionCut(), 3],
  ["a rival's transaction", () => new ServiceError('TransactionConflictException', 'Ongoing'), 2],
  ['throttles', () => new ServiceError('ThrottlingException', 'Slow down'), 3],
])('a message with no write commits once, by a plain put that meets %s', async (_name, fault, times) => {
  const world = await createWorld();
  world.fault('PutItem', fault, times);
  const { runs } = await handleBatch(world, [{ id: 1 }], notify);
  expect(runs).toHaveLength(1);
  expect(world.metrics()[0]).toMatchObject({ Committed: 1, Duplicate: 0 });
  expect(world.bodies(world.outUrl)).toHaveLength(1);
  expect(world.sent('TransactWriteItems')).toEqual([]);
});

test('its condition catches a duplicate that the look ahead missed', async () => {
  const world = await createWorld();
  world.fault('BatchGetItem', () => ({ Responses: {} }));
  await handleBatch(world, [{ id: 1 }], notify);
  await handleBatch(world, [{ id: 1 }], notify);
  expect(world.metrics()[1]).toMatchObject({ Committed: 0, Duplicate: 1 });
  expect(world.bodies(world.outUrl)).toHaveLength(1);
});

test('a put that stays throttled is sent four times', async () => {
  const world = await createWorld();
  world.fault('PutItem', () => new ServiceError('ThrottlingException', 'Slow down'));
  const { failed } = await handleBatch(world, [{ id: 1 }], notify);
  expect(failed).toHaveLength(1);
  expect(world.sent('PutItem').filter(({ Item }) => Item.pk.S.startsWith('consumer'))).toHaveLength(4);
});
