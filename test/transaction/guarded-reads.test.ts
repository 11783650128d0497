import { NumberValue } from '@aws-sdk/lib-dynamodb';
import { createProducer } from 'sqs-once';
import { describe, expect, test } from 'vitest';
import { createWorld, never } from '../support/world.js';

const TableName = 'accounts';
const at = (id) => ({ TableName, Key: { id } });
const increment = async (tx, id = 'a') => {
  const account = await tx.get(at(id));
  tx.put({ TableName, Item: { ...account, id, balance: (account?.balance ?? 0) + 1 } });
};

/** Runs the handler for one message. A rival writes between the first run and its commit. */
async function withRival(before, rival, handler) {
  const world = await createWorld();
  if (before) await world.put(before);
  let runs = 0;
  await world.send({ id: 'p1' });
  await world.poll(
    world.lambda(async (message, tx) => {
      await handler(tx, message);
      if (++runs === 1 && rival)
        await (rival === 'delete'
          ? world.aws.call('dynamodb', 'DeleteItem', { TableName, Key: { id: { S: 'a' } } })
          : world.put(rival));
    }),
  );
  return { world, runs };
}

describe('the handler runs again', () => {
  test.each([
    ['if a value changed', { id: 'a', balance: 1 }, { id: 'a', balance: 10 }, 11],
    ['if a missing item appeared', undefined, { id: 'a', balance: 10 }, 11],
    ['if the item was deleted', { id: 'a', balance: 1 }, 'delete', 1],
    ['if a missing attribute appeared', { id: 'a' }, { id: 'a', balance: 10 }, 11],
    ['if a nested value changed', { id: 'a', m: { l: [1] } }, { id: 'a', m: { l: [2] } }, 1],
  ])('%s', async (_name, before, rival, balance) => {
    const { world, runs } = await withRival(before, rival, (tx) => increment(tx));
    expect(runs).toBe(2);
    expect(await world.balance()).toBe(balance);
    expect(world.queued()).toEqual([]);
  });

  test('if an attribute that it looked for appeared on an item that it only read', async () => {
    const { world, runs } = await withRival({ id: 'a' }, { id: 'a', frozen: true }, async (tx) => {
      const { frozen } = await tx.get(at('a'));
      if (!frozen) tx.add({ ...at('b'), Add: { balance: 5 } });
    });
    expect(await world.balance('b')).toBeUndefined();
    expect(runs).toBe(2);
    expect(world.failures()).toEqual([]);
    expect(world.queued()).toEqual([]);
  });

  test('if an attribute that it updates appeared, though it worked on a copy', async () => {
    const { world } = await withRival({ id: 'a' }, { id: 'a', balance: 10 }, async (tx) => {
      const { balance = 0 } = structuredClone(await tx.get(at('a')));
      tx.update({
        ...at('a'),
        UpdateExpression: 'SET balance = :g0',
        ExpressionAttributeValues: { ':g0': balance + 1 },
      });
    });
    expect(await world.balance()).toBe(11);
  });

  test('with the body as it arrived, and only the last run publishes', async () => {
    const { world } = await withRival(undefined, { id: 'a' }, async (tx, { body }) => {
      await tx.get(at('a'));
      body.runs = (body.runs ?? 0) + 1;
      tx.publish('out', body);
    });
    expect(world.bodies(world.outUrl)).toEqual([{ id: 'p1', runs: 1 }]);
  });
});

describe("a guard beside the write's own condition", () => {
  const withdraw = (ConditionExpression) => async (tx) => {
    await tx.get(at('a'));
    const ExpressionAttributeValues = { ':n': 5 };
    const input = {
      ...at('a'),
      UpdateExpression: 'SET balance = balance - :n',
      ConditionExpression,
      ExpressionAttributeValues,
    };
    tx.update(input, { onConditionFailed: 'dead-letter' });
  };
  const tags = new Set(['b', 'a']);

  test.each(['balance >= :n', '(balance >= :n)', '(balance >= :n) OR (balance = :n)'])(
    'tells a stale read from %s',
    async (condition) => {
      const stale = await withRival({ id: 'a', balance: 20 }, { id: 'a', balance: 10 }, withdraw(condition));
      expect(stale.runs).toBe(2);
      expect(await stale.world.balance()).toBe(5);
      expect(stale.world.failures()).toEqual([]);
    },
  );

  test('and a false condition from a stale read', async () => {
    const { world, runs } = await withRival({ id: 'a', balance: 1, tags }, undefined, withdraw('balance >= :n'));
    expect(runs).toBe(1);
    expect(world.failures()).toMatchObject([{ reason: 'ConditionFailed' }]);
  });
});

test('an item of every type is guarded and copied unchanged, in one run', async () => {
  const item = {
    id: 'a',
    s: '',
    f: false,
    z: null,
    l: [1, { m: 2 }],
    set: new Set([1, 2]),
    b: Uint8Array.of(1),
    big: 10n ** 30n,
  };
  const exact = NumberValue.from('0.1234567890123456789012345');
  const { world, runs } = await withRival({ ...item, exact }, undefined, async (tx) =>
    tx.put({ TableName, Item: { ...(await tx.get(at('a'))), id: 'copy' } }),
  );
  const stored = await world.aws.call('dynamodb', 'GetItem', { TableName, Key: { id: { S: 'copy' } } });
  expect(runs).toBe(1);
  expect(stored.Item.exact).toMatchObject({ N: exact.value });
  expect(await world.account('copy')).toMatchObject({ ...item, id: 'copy' });
  expect(world.queued()).toEqual([]);
});

test('an item too wide to guard is refused, not left unguarded', async () => {
  const wide = Object.fromEntries(Array.from({ length: 150 }, (_, n) => [`f${n}`, n]));
  const { world } = await withRival({ id: 'a', ...wide }, undefined, (tx) => increment(tx));
  expect(world.failures()[0].errorMessage).toContain('more than a condition can hold');
});

test.each([
  ['changes and drops', ({ id }) => ({ id, balance: 2, fresh: true }), { balance: 2, fresh: true }],
  ['changes nothing', (account) => account, { balance: 1, old: true }],
])('a put that %s keeps an attribute that a rival added after the read', async (_name, change, expected) => {
  const before = { id: 'a', balance: 1, old: true };
  const { world } = await withRival(before, { ...before, usd: 500 }, async (tx) =>
    tx.put({ TableName, Item: change(await tx.get(at('a'))), ConditionExpression: 'attribute_exists(id)' }),
  );
  expect(await world.account()).toEqual({ id: 'a', usd: 500, ...expected });
  expect(world.queued()).toEqual([]);
});

test('arithmetic on a number that JavaScript cannot hold is refused, not done on its text', async () => {
  const balance = NumberValue.from('1003.3000000000000003');
  const { world } = await withRival({ id: 'a', balance }, undefined, (tx) => increment(tx));
  expect(world.failures()[0].errorMessage).toContain('more digits than JavaScript');
});

test('100 read-modify-writes on one item take turns: none is cancelled', async () => {
  const world = await createWorld();
  world.aws.transactionMs = 1;
  await world.sendAll(Array.from({ length: 100 }, (_, id) => ({ id })));
  await world.poll(world.lambda((_message, tx) => increment(tx)));
  expect(world.sent('TransactWriteItems')).toHaveLength(100);
  expect(world.sent('GetItem')).toHaveLength(100);
  expect(await world.balance()).toBe(100);
});

test('two handlers that read two items in opposite orders both commit', async () => {
  const world = await createWorld();
  await world.sendAll([{ id: 'ab' }, { id: 'ba' }]);
  await world.poll(world.lambda(async ({ key }, tx) => [await increment(tx, key[0]), await increment(tx, key[1])]));
  expect(await world.balance('a')).toBe(2);
  expect(await world.balance('b')).toBe(2);
});

test('a handler that hangs after its read does not keep the item', async () => {
  const world = await createWorld();
  const [hanging] = await world.sendAll([{ id: 'hangs' }, { id: 'p2' }]);
  const lambda = world.lambda(({ key }, tx) => (key === 'hangs' ? tx.get(at('a')).then(never) : increment(tx)));
  expect((await world.poll(lambda, { timeoutSeconds: 3 })).failed).toEqual([hanging]);
  expect(await world.balance()).toBe(1);
});

test('producers that race lose no update', async () => {
  const world = await createWorld();
  world.aws.transactionMs = 2;
  const producer = createProducer({ ...world.shared, name: 'till' });
  await Promise.all([1, 2, 3, 4, 5].map((id) => producer.transaction(id, increment)));
  expect(await world.balance()).toBe(5);
});
