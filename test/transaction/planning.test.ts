import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { cancelled, createWorld, credit } from '../support/world.js';
import { numbered, TableName } from './support.js';

const sizes = (world) => world.sent('TransactWriteItems').map(({ TransactItems }) => TransactItems.length);

test('increments on one item are summed exactly into one transaction', async () => {
  const world = await createWorld();
  await world.sendAll(numbered(30, () => ({ amount: 0.1 })));
  await world.poll();
  expect(sizes(world)).toEqual([31]);
  expect(await world.balance()).toBe(3);
  expect(await world.scan('store')).toHaveLength(30);
});

test('other writes to one item take turns', async () => {
  const world = await createWorld();
  world.aws.transactionMs = 5;
  await world.sendAll(numbered(6));
  await world.poll(
    world.lambda(({ body }, tx) =>
      body.id % 2
        ? tx.put({ TableName, Item: { by: body.id, id: 'a' } })
        : tx.update({ TableName, Key: { id: 'a' }, UpdateExpression: 'REMOVE x' }),
    ),
  );
  expect(sizes(world)).toEqual([2, 2, 2, 2, 2, 2]);
  expect(world.metrics()[0]).toMatchObject({ Committed: 6, Conflicts: 0 });
});

test.each([
  [{}, 'a slow handler'],
  [{ pack: true }, 'a slow handler, when packing'],
])('with %j, %s delays no other commit', async (options) => {
  const world = await createWorld();
  await world.sendAll([{ id: 'slow' }, { id: 'quick' }]);
  const handler = async (message, tx) => {
    credit(message, tx);
    while (message.key === 'slow' && !(await world.balance()));
  };
  expect((await world.poll(world.lambda(handler, options))).failed).toEqual([]);
  expect(await world.balance()).toBe(10);
});

test('a long line for one item holds up no other', async () => {
  const world = await createWorld();
  await world.sendAll(numbered(401));
  world.fault('TransactWriteItems', ({ TransactItems }) => {
    if (TransactItems[1].Delete.Key.id.S === 'cold') world.skip(28);
    return {};
  });
  await world.poll(
    world.lambda(({ key }, tx) => tx.delete({ TableName, Key: { id: key === '400' ? 'cold' : 'hot' } })),
  );
  const deleted = world.sent('TransactWriteItems').map(({ TransactItems }) => TransactItems[1].Delete.Key.id.S);
  expect(deleted.slice(0, 5)).toContain('cold');
});

test('a handler frees its slot once it has staged', async () => {
  const world = await createWorld();
  await world.sendAll(numbered(5));
  await world.poll(world.lambda(credit, { concurrency: 1 }));
  expect(sizes(world)).toEqual([6]);
});

test('packing keeps within 4 MB', async () => {
  const world = await createWorld();
  await world.sendAll(numbered(12));
  const handler = ({ key }, tx) => tx.put({ TableName, Item: { id: key, text: 'x'.repeat(400_000) } });
  await world.poll(world.lambda(handler, { pack: true }));
  expect(sizes(world).sort((a, b) => a - b)).toEqual([4, 20]);
  expect(world.queued()).toEqual([]);
});

describe('when a shared transaction fails, only the message at fault does', () => {
  const culprits = {
    'a false condition': (tx) => tx.check({ TableName, Key: { id: 'x' }, ConditionExpression: 'attribute_exists(id)' }),
    'a missing table': (tx) => tx.add({ TableName: 'nope', Key: { id: 'x' }, Add: { n: 1 } }),
    'a bad expression': (tx) => tx.update({ TableName, Key: { id: 'x' }, UpdateExpression: 'SET SET' }),
    'an increment of text on the summed item': (tx) => tx.add({ TableName, Key: { id: 'a' }, Add: { name: 1 } }),
  };
  test.each(Object.keys(culprits))('%s', async (name) => {
    const world = await createWorld();
    await world.put({ id: 'a', name: 'Ada' });
    const ids = await world.sendAll(numbered(16));
    const handler = (message, tx) => [credit(message, tx), message.key === '11' && culprits[name](tx)];
    expect((await world.poll(world.lambda(handler))).failed).toEqual([ids[11]]);
    expect(await world.balance()).toBe(75);
    // All sixteen must have shared the first transaction, or there was nothing to take apart.
    expect(sizes(world)[0]).toBeGreaterThan(16);
    expect(sizes(world).length).toBeLessThanOrEqual(9);
  });

  test('a duplicate that the look ahead missed is taken out of the sum', async () => {
    const world = await createWorld();
    await world.send({ id: 3 });
    await world.poll();
    world.fault('BatchGetItem', () => ({ Responses: {} }));
    await world.sendAll(numbered(5));
    await world.poll();
    expect(await world.balance()).toBe(25);
    expect(world.metrics()[1]).toMatchObject({ Committed: 4, Duplicate: 1 });
  });

  test('a sum that met a conflict is summed again', async () => {
    const world = await createWorld();
    world.fault('TransactWriteItems', () => cancelled('None', 'TransactionConflict', 'None', 'None'), 1);
    await world.sendAll(numbered(3));
    await world.poll();
    expect(sizes(world)).toEqual([4, 4]);
    expect(await world.balance()).toBe(15);
  });
});

test('random batches end as if the acknowledged messages had run one by one, within every limit', async () => {
  const world = await createWorld();
  world.aws.transactionMs = 1;
  const order = [];
  const refusals = [];
  world.fault('TransactWriteItems', (input, next) =>
    next().then(
      (output) => {
        order.push(
          ...input.TransactItems.flatMap(({ Put }) => (Put?.TableName === 'store' ? Put.Item.pk.S.split('#')[2] : [])),
        );
        return output;
      },
      (error) => {
        refusals.push(...(error.CancellationReasons?.map(({ Code }) => Code) ?? [error.name]));
        return error;
      },
    ),
  );

  world.fault('PutItem', ({ Item }, next) =>
    next().then((output) => {
      if (Item.pk.S.startsWith('consumer')) order.push(Item.pk.S.split('#')[2]);
      return output;
    }),
  );

  // Each is the write, then what it does to a model of the balance; undefined if it cannot apply.
  const operations = {
    add: [(tx, Key, n) => tx.add({ TableName, Key, Add: { balance: n } }), (balance, n) => balance + n],
    set: [(tx, Key, n) => tx.put({ TableName, Item: { ...Key, balance: n } }), (_balance, n) => n],
    withdraw: [
      (tx, Key, n) =>
        tx.update({
          TableName,
          Key,
          UpdateExpression: 'SET balance = balance - :n',
          ConditionExpression: 'balance >= :n',
          ExpressionAttributeValues: { ':n': n },
        }),
      (balance, n) => (balance >= n ? balance - n : Number.NaN),
    ],
    double: [
      async (tx, Key) =>
        tx.put({ TableName, Item: { ...Key, balance: 2 * ((await tx.get({ TableName, Key }))?.balance ?? 0) } }),
      (balance) => 2 * balance,
    ],
  };
  const step = fc.record({
    operation: fc.constantFrom('add', 'add', 'add', 'set', 'withdraw', 'double'),
    item: fc.nat(5),
    n: fc.integer({ min: 1, max: 9 }),
  });
  const message = fc.record({
    steps: fc.uniqueArray(step, { selector: ({ item }) => item, maxLength: 3 }),
    padding: fc.constantFrom(0, 0, 0, 0, 45),
  });

  let run = 0;
  await fc.assert(
    fc.asyncProperty(
      fc.array(message, { minLength: 1, maxLength: 14, size: 'max' }),
      fc.boolean(),
      async (messages, pack) => {
        const prefix = `run${++run}`;
        order.length = 0;
        const bodies = messages.map((body, at) => ({ ...body, id: `${prefix}-${at}` }));
        const ids = await world.sendAll(bodies);
        const handler = async ({ body }, tx) => {
          for (const { operation, item, n } of body.steps)
            await operations[operation][0](tx, { id: `${prefix}/${item}` }, n);
          for (let at = 0; at < body.padding; at++) tx.delete({ TableName, Key: { id: `${body.id}/${at}` } });
        };
        const { deleted } = await world.poll(
          world.lambda(handler, { pack, backoff: { baseSeconds: 40_000, maxSeconds: 40_000 } }),
        );

        expect(order.toSorted()).toEqual(
          bodies
            .filter((_, at) => deleted.includes(ids[at]))
            .map(({ id }) => id)
            .sort(),
        );
        const model = [0, 0, 0, 0, 0, 0];
        for (const { operation, item, n } of order.flatMap((id) => bodies.find((body) => body.id === id).steps)) {
          model[item] = operations[operation][1](model[item], n);
          expect(model[item]).not.toBeNaN();
        }
        expect(
          await Promise.all(model.map(async (_, item) => (await world.balance(`${prefix}/${item}`)) ?? 0)),
        ).toEqual(model);
      },
    ),
    // The example fills a transaction, which the random batches seldom do.
    { seed: 7, numRuns: 31, examples: [[Array(5).fill({ steps: [], padding: 45 }), true]] },
  );
  // The service refuses a broken limit, and cancels two transactions that race.
  expect(new Set(refusals)).toEqual(new Set(['None', 'ConditionalCheckFailed']));
  expect(new Set(world.logs().map(({ errorName }) => errorName))).toEqual(new Set(['ConditionFailed']));
  expect(Math.max(...sizes(world))).toBeGreaterThan(90);
});
