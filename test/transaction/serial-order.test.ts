import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createWorld } from '../support/world.js';
import { at, TableName } from './support.js';

const ITEMS = [0, 1, 2];
const MAX = 20;
const deadLetter = { onConditionFailed: 'dead-letter' };

// `stage` and `model` both give what the handler saw. In the model an item is its balance, and NaN is a refusal.
const operations = {
  add: {
    stage: (tx, id, n) => tx.add({ ...at(id), Add: { balance: n } }),
    model: (balance = 0, n) => [balance + n],
  },
  bounded: {
    stage: (tx, id, n) =>
      tx.add({ ...at(id), Add: { balance: n }, Min: { balance: 0 }, Max: { balance: MAX } }, deadLetter),
    model: (balance = 0, n) => [balance + n >= 0 && balance + n <= MAX ? balance + n : Number.NaN],
  },
  set: {
    stage: (tx, id, n) => tx.put({ TableName, Item: { id, balance: n } }),
    model: (_balance, n) => [n],
  },
  read: {
    stage: async (tx, id) => (await tx.get(at(id)))?.balance,
    model: (balance) => [balance, balance],
  },
  double: {
    async stage(tx, id, n) {
      const account = await tx.get(at(id));
      tx.put({ TableName, Item: { ...account, id, balance: 2 * (account?.balance ?? 0) + n } });
      return account?.balance;
    },
    model: (balance, n) => [2 * (balance ?? 0) + n, balance],
  },
  close: {
    async stage(tx, id) {
      const account = await tx.get(at(id));
      tx.delete(at(id));
      return account?.balance;
    },
    model: (balance) => [undefined, balance],
  },
};

/** Tries every order. A message fits next if the model refuses it as it was refused, or sees what it saw. */
function hasSerialOrder(state, messages, end, tried = new Set()) {
  if (messages.length === 0) return `${state}` === `${end}`;
  const position = `${state}/${messages.map(({ id }) => id)}`;
  if (tried.has(position)) return false;
  tried.add(position);
  return messages.some((message) => {
    const next = [...state];
    const seen = message.steps.map(({ operation, item, n }) => {
      const [balance, value] = operations[operation].model(state[item], n);
      next[item] = balance;
      return value;
    });
    const refused = next.some(Number.isNaN);
    const rest = messages.filter((other) => other !== message);
    const fits = refused === message.refused && `${seen}` === `${message.seen}`;
    return fits && hasSerialOrder(refused ? state : next, rest, end, tried);
  });
}

test('the search finds no order for an overdraft, a needless refusal or a lost update', () => {
  const two = (operation, n, ...outcomes) =>
    outcomes.map((outcome, id) => ({ id, steps: [{ operation, item: 0, n }], seen: [], refused: false, ...outcome }));
  expect(hasSerialOrder([5], two('bounded', -5, {}, { refused: true }), [0])).toBe(true);
  expect(hasSerialOrder([5], two('bounded', -5, {}, {}), [-5])).toBe(false);
  expect(hasSerialOrder([10], two('bounded', -5, {}, { refused: true }), [5])).toBe(false);
  expect(hasSerialOrder([1], two('double', 0, { seen: [1] }, { seen: [1] }), [2])).toBe(false);
});

test('any batch of bounded adds, reads and writes ends, and refuses, as in some serial order', async () => {
  const world = await createWorld();
  world.aws.transactionMs = 1;
  const messagesOf = (names, amounts = { min: -12, max: 12 }) =>
    fc.array(
      fc.record({
        steps: fc.uniqueArray(
          fc.record({
            operation: fc.constantFrom(...names),
            item: fc.constantFrom(...ITEMS),
            n: fc.integer(amounts),
          }),
          { selector: ({ item }) => item, minLength: 1 },
        ),
        pauseMs: fc.constantFrom(0, 0, 0, 3),
      }),
      { minLength: 2, maxLength: 8 },
    );
  const batches = fc.record({
    start: fc.tuple(...ITEMS.map(() => fc.constantFrom(undefined, 0, 5, 6, 8, 10, 12, 15, MAX))),
    messages: fc.oneof(
      // Each of these mostly fits alone, and only their sum breaks a bound.
      messagesOf(['bounded'], { min: -5, max: -2 }),
      messagesOf(['bounded', 'bounded', 'add']),
      { arbitrary: messagesOf(['bounded', ...Object.keys(operations)]), weight: 2 },
    ),
    pack: fc.boolean(),
    instances: fc.constantFrom(1, 1, 2),
    warm: fc.constantFrom(false, false, false, true),
  });

  let round = 0;
  const tally = { refusals: 0, reruns: 0 };
  await fc.assert(
    fc.asyncProperty(batches, async ({ start, messages, pack, instances, warm }) => {
      const prefix = `${++round}`;
      const idOf = (item) => `${prefix}/${item}`;
      for (const item of ITEMS)
        if (start[item] !== undefined) await world.put({ id: idOf(item), balance: start[item] });
      const seen = new Map();
      const handler = async ({ key, body }, tx) => {
        tally.reruns += Number(seen.has(key));
        seen.set(key, []);
        for (const { operation, item, n } of body.steps) {
          seen.get(key).push(await operations[operation].stage(tx, idOf(item), n));
          if (body.pauseMs) await sleep(body.pauseMs);
        }
      };
      const lambda = world.lambda(handler, { pack });
      // These make the items ones that are read side by side.
      const steps = ITEMS.map((item) => ({ operation: 'read', item }));
      if (warm) await world.sendAll(Array.from({ length: 10 }, (_, at) => ({ id: `${prefix}-warm-${at}`, steps })));
      if (warm) await world.poll(lambda);

      const bodies = messages.map((message, at) => ({ ...message, id: `${prefix}-${at}` }));
      await world.sendAll(bodies);
      const batchSize = Math.ceil(bodies.length / instances);
      await Promise.all(Array.from({ length: instances }, () => world.poll(lambda, { batchSize })));
      expect(world.queued()).toEqual([]);

      const dead = world.bodies(world.dlqUrl).map(({ id }) => id);
      const outcomes = bodies.map((body) => ({ ...body, refused: dead.includes(body.id), seen: seen.get(body.id) }));
      tally.refusals = dead.length;
      const end = await Promise.all(ITEMS.map((item) => world.balance(idOf(item))));
      expect(hasSerialOrder(start, outcomes, end)).toBe(true);
    }),
    { seed: 14, numRuns: 60 },
  );
  expect(new Set(world.failures().map(({ reason }) => reason))).toEqual(new Set(['ConditionFailed']));
  expect(tally.refusals).toBeGreaterThan(20);
  expect(tally.reruns).toBeGreaterThan(5);
});
