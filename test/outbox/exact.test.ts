import { NumberValue } from '@aws-sdk/lib-dynamodb';
import { checkBackHandler, createProducer } from 'sqs-once';
import { describe, expect, test, vi } from 'vitest';
import { STORE_SHAPE } from '../../lib/tools/testing/tables.js';
import { createWorld, lambdaContext } from '../support/world.js';

const LONG = { id: 7100000000000000001n, amount: NumberValue.from('99999999999999.99') };
const LONG_TEXT = '"id":7100000000000000001,"amount":99999999999999.99';
const bus = { eventBusName: 'default', source: 'shop', detailType: 'Paid' };

describe('long numbers', () => {
  test('are published digit for digit, in a body, an attribute and an event', async () => {
    const world = await createWorld();
    const destinations = { ...world.shared.destinations, bus };
    await createProducer({ ...world.shared, name: 'checkout', destinations }).transaction(1, (tx) => {
      tx.publish('out', LONG, { attributes: LONG });
      tx.publish('bus', LONG);
    });
    const [{ Body, MessageAttributes }] = world.queued(world.outUrl);
    expect(Body).toBe(`{${LONG_TEXT}}`);
    expect(MessageAttributes.id).toEqual({ DataType: 'Number', StringValue: '7100000000000000001' });
    expect(MessageAttributes.amount).toEqual({ DataType: 'Number', StringValue: '99999999999999.99' });
    expect(world.sent('PutEvents')[0].Entries[0].Detail).toContain(LONG_TEXT);
  });

  test('are ids of their own', async () => {
    const world = await createWorld();
    const producer = createProducer({ ...world.shared, name: 'checkout' });
    const results = [];
    for (const id of [LONG.id, LONG.id + 1n, String(LONG.id)]) results.push(await producer.transaction(id, () => {}));
    expect(results).toEqual(['committed', 'committed', 'duplicate']);
  });

  test("reach a half message's listener, and tell two half messages apart", async () => {
    const world = await createWorld();
    const options = { ...world.shared, name: 'checkout' };
    const seen = [];
    const note = (decision) => (message) => seen.push([message.body.id, message.body.amount.value]) && decision;
    const send = (body) =>
      createProducer(options).sendInTransaction({ id: 1n, destination: 'out', body }, { execute: note('unknown') });
    await send(LONG);
    await expect(send({ ...LONG, id: LONG.id + 1n })).rejects.toMatchObject({ name: 'KeyReused' });
    world.skip(61);
    await checkBackHandler({ ...options, listener: { check: note('commit') } })({}, lambdaContext());
    expect(seen).toEqual(Array(2).fill([LONG.id, '99999999999999.99']));
    expect(world.queued(world.outUrl)).toMatchObject([{ Body: `{${LONG_TEXT}}` }]);
  });
});

describe("a half message's attributes", () => {
  async function sendTwice(decision, first, second) {
    const producer = createProducer({ ...(await createWorld()).shared, name: 'checkout' });
    const send = (attributes, execute) =>
      producer.sendInTransaction({ id: 1, destination: 'out', body: 1, attributes }, { execute });
    await send(first, () => decision);
    return send(second, () => 'commit');
  }

  describe.each(['commit', 'rollback', 'unknown'])('after %s', (decision) => {
    test.each([
      [{ type: 'capture' }, { type: 'refund' }],
      [undefined, { type: 'refund' }],
      [{ type: 'capture' }, undefined],
    ])('tell %j from %j', async (first, second) => {
      await expect(sendTwice(decision, first, second)).rejects.toThrow('another set of attributes');
    });

    test('do not count if they only trace', async () => {
      const sending = sendTwice(decision, { type: 'a', traceparent: '1' }, { type: 'a', traceparent: '2' });
      expect(await sending).toEqual({ decision: 'commit', recorded: true });
    });
  });
});

const SECRET = 'ann@example.com';
const cycle = {};
cycle[SECRET] = cycle;

test.each([
  ['a map key', { [SECRET]: Number.NaN }],
  ['a cycle', cycle],
  ['a toJSON that throws', { toJSON: () => BigInt(SECRET) }],
  ["an attribute's name", 'x', { attributes: { [SECRET]: 'x' } }],
])('%s is in the dead letter, and in no log line', async (_name, body, options?) => {
  const world = await createWorld();
  await world.send({ id: 'p1' });
  await world.poll(world.lambda((_message, tx) => tx.publish('out', body, options)));
  expect(world.failures()[0].errorMessage).toContain(SECRET);
  expect(world.stdout.join()).toContain('Cannot publish');
  expect(world.stdout.join()).not.toContain(SECRET);
});

describe('one producer name and id', () => {
  const publish = (world, tableName) =>
    createProducer({ ...world.shared, tableName, name: 'checkout' }).transaction(1, (tx) =>
      tx.publish('ordered', 1, { groupId: 'g' }),
    );
  const forget = (world) =>
    world.aws.call('dynamodb', 'DeleteItem', { TableName: 'store', Key: { pk: { S: 'producer#checkout#1' } } });

  test('in two stores make two messages', async () => {
    const world = await createWorld();
    await world.createTable('other', 'pk', undefined, STORE_SHAPE);
    for (const tableName of ['store', 'other']) await publish(world, tableName);
    expect(new Set(world.outgoingIds(world.orderedUrl)).size).toBe(2);
  });

  test.each([
    ['AWS_REGION', 'eu-west-1', 2],
    ['ONCE_ACCOUNT', '111111111111', 2],
    ['AWS_ACCOUNT_ID', '111111111111', 2],
    ['AWS_LAMBDA_FUNCTION_NAME', 'another', 1],
  ])('in stores of one name, with %s set to %s, make %i', async (variable, value, count) => {
    const world = await createWorld();
    await publish(world, 'store');
    await forget(world);
    vi.stubEnv(variable, value);
    await publish(world, 'store');
    expect(world.outgoingIds(world.orderedUrl)).toHaveLength(count);
  });
});
