import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { createProducer } from 'sqs-once';
import { ServiceError } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { cancelled, createWorld, credit } from '../support/world.js';

const exception = (name) => () => new ServiceError(name, 'Slow down');
const reason =
  (Code) =>
  ({ TransactItems }) =>
    cancelled(...TransactItems.map(({ Update }) => (Update ? Code : 'None')));
let sent = 0;

test.each([
  ['ThrottlingException', exception('ThrottlingException')],
  ['ProvisionedThroughputExceededException', exception('ProvisionedThroughputExceededException')],
  ['RequestLimitExceeded', exception('RequestLimitExceeded')],
  ['the reason ThrottlingError', reason('ThrottlingError')],
  ['both kinds in turn', (input) => (sent++ % 2 ? exception('ThrottlingException') : reason('ThrottlingError'))(input)],
])('a delivery that meets %s makes four requests, and the message stays queued', async (_name, fault) => {
  const world = await createWorld();
  world.fault('TransactWriteItems', fault);
  const ids = await world.sendAll([{ id: 1 }, { id: 2 }]);
  const dynamodb = new DynamoDBClient({ ...world.aws.clientConfig, maxAttempts: 10, cacheMiddleware: true });
  const { failed } = await world.poll(world.lambda(credit, { dynamodb }));
  expect(failed).toEqual(ids);
  expect(world.sent('TransactWriteItems')).toHaveLength(4);
});

test('a producer rejects with Contended after four requests', async () => {
  const world = await createWorld();
  world.fault('TransactWriteItems', exception('ThrottlingException'));
  const producer = createProducer({ ...world.shared, name: 'till' });
  await expect(producer.transaction(1, (tx) => credit({ body: {} }, tx))).rejects.toMatchObject({ name: 'Contended' });
  expect(world.sent('TransactWriteItems')).toHaveLength(4);
});

test('a throttled item does not fail the messages that were packed with it', async () => {
  const world = await createWorld();
  world.fault('TransactWriteItems', ({ TransactItems }, next) => {
    const codes = TransactItems.map(({ Update }) => (Update?.Key.id.S === 'hot' ? 'ThrottlingError' : 'None'));
    return codes.includes('ThrottlingError') ? cancelled(...codes) : next();
  });
  const [hot] = await world.sendAll([{ id: 1, account: 'hot' }, { id: 2 }]);
  expect((await world.poll(world.lambda(credit, { pack: true }))).failed).toEqual([hot]);
  expect(await world.balance()).toBe(5);
});
