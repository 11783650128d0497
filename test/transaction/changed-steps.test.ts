import pLimit from 'p-limit';
import { createProducer, PermanentError, RetryLater } from 'sqs-once';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { keepSteps } from '../../lib/store/progress.js';
import { Store } from '../../lib/store/store.js';
import { sleep, useVirtualTime } from '../support/virtual-time.js';
import { createWorld, deferred } from '../support/world.js';
import { at } from './support.js';

const REPEAT = { ifUnknown: 'repeat' };
// The wait for a missing step is half of the working time.
const SHORT = { timeoutSeconds: 2 };
const debit = (tx) => tx.add({ ...at('a'), Add: { balance: -5 } });
const later = () => Promise.reject(new RetryLater(1));

beforeEach(useVirtualTime);

async function runInTurn(before, after, mapping = SHORT) {
  const world = await createWorld();
  await world.send({ id: 'p1' });
  await world.poll(world.lambda((_message, tx) => before(tx)));
  world.skip(120);
  await world.runFor(
    3600,
    world.lambda((_message, tx) => after(tx)),
    mapping,
  );
  return world;
}

describe('a finished step is never passed by', () => {
  const reserveThen = (next) => (tx) => tx.step('reserve', debit).then(() => next(tx));

  test.each(['call', 'step'])(
    'when a call that failed is renamed to a %s, and the code is then rolled back',
    async (kind) => {
      const bank = vi.fn();
      const renamed = (tx) =>
        kind === 'call' ? tx.call('transfer', bank, REPEAT) : tx.step('transfer', () => void bank());
      const world = await createWorld();
      await world.send({ id: 'p1' });
      await world.poll(world.lambda((_message, tx) => tx.call('pay', later, REPEAT)));
      await world.again(
        world.lambda((_message, tx) => renamed(tx).then(later)),
        SHORT,
      );
      await world.runFor(
        3600,
        world.lambda((_message, tx) => tx.call('pay', bank, REPEAT)),
        SHORT,
      );
      expect(bank).toHaveBeenCalledTimes(1);
      expect(world.failures()).toMatchObject([{ reason: 'StepsChanged' }]);
    },
  );

  test.each([
    ['renamed', (tx, bank) => tx.step('hold', debit).then(() => tx.call('bank', bank, REPEAT))],
    ['inlined', (tx) => debit(tx)],
    ['inlined ahead of a call', (tx, bank) => debit(tx) ?? tx.call('bank', bank, REPEAT)],
    ['made a call', (tx, bank) => tx.call('reserve', bank, REPEAT).catch(() => {})],
  ])('when it is %s', async (_name, changed) => {
    const bank = vi.fn();
    const world = await runInTurn(
      reserveThen((tx) => tx.call('bank', later, REPEAT)),
      (tx) => changed(tx, bank),
    );
    expect(world.failures()).toMatchObject([
      { reason: 'StepsChanged', errorMessage: expect.stringContaining('"reserve"'), steps: [{ name: 'reserve' }] },
    ]);
    expect(await world.balance()).toBe(-5);
    expect(bank).not.toHaveBeenCalled();
  });

  test('and neither is a call that may have been made', async () => {
    const bank = vi.fn().mockRejectedValueOnce(new Error('socket hang up'));
    const world = await runInTurn(
      (tx) => tx.call('bank', bank, REPEAT),
      (tx) => tx.call('pay', bank, REPEAT),
    );
    expect(world.failures()).toMatchObject([{ reason: 'StepsChanged' }]);
    expect(bank).toHaveBeenCalledTimes(1);
  });

  test('in a producer, until an operator keeps the steps', async () => {
    const world = await createWorld();
    const producer = createProducer({ ...world.shared, name: 'checkout' });
    const bank = vi.fn();
    const changed = (tx) => tx.call('reserve', bank, REPEAT);
    await expect(producer.transaction('o1', reserveThen(later))).rejects.toThrow('Retry');
    await expect(producer.transaction('o1', changed)).rejects.toMatchObject({ name: 'StepsChanged' });

    const store = new Store(world.dynamodb, 'store');
    const { pk, revision } = await store.read('producer#checkout#o1');
    expect(await keepSteps(store, pk, revision - 1)).toBe(false);
    expect(await keepSteps(store, pk, revision)).toBe(true);
    const thenFail = (tx) => changed(tx).then(() => tx.step('next', debit).then(later));
    await expect(producer.transaction('o1', thenFail)).rejects.toThrow('Retry');
    await expect(producer.transaction('o1', changed)).rejects.toThrow('the step "next"');
    expect(bank).toHaveBeenCalledTimes(1);
  });

  test('and neither is one that was first tried before the operator kept the steps, and finished after that', async () => {
    const world = await createWorld();
    const producer = createProducer({ ...world.shared, name: 'checkout' });
    const pay = (bank) => (tx) => tx.call('bank', bank, REPEAT).then(later);
    await expect(producer.transaction('o1', reserveThen(pay(later)))).rejects.toThrow('Retry');
    const store = new Store(world.dynamodb, 'store');
    const keep = async () =>
      keepSteps(store, 'producer#checkout#o1', (await store.read('producer#checkout#o1')).revision);
    await keep();
    await expect(producer.transaction('o1', pay(vi.fn()))).rejects.toThrow('Retry');

    await expect(producer.transaction('o1', debit)).rejects.toThrow('without asking for the call "bank", of');
    await keep();
    expect(await producer.transaction('o1', debit)).toBe('committed');
  });
});

describe('a message goes on', () => {
  async function expectCommit(before, after, balance) {
    const world = await runInTurn(before, after, {});
    expect(world.failures()).toEqual([]);
    expect(world.metrics().at(-1)).toMatchObject({ Committed: 1 });
    expect(await world.balance()).toBe(balance);
  }

  test('with a new step after the finished ones, and without a call that was not made', () =>
    expectCommit(
      (tx) => tx.step('reserve', debit).then(() => tx.call('bank', later, REPEAT)),
      (tx) => tx.step('reserve', debit).then(() => tx.step('fee', debit)),
      -10,
    ));

  test('when its parallel branches ask in another order', () =>
    expectCommit(
      (tx) => tx.step('b', debit).then(later),
      (tx) => Promise.all([tx.step('a', debit), sleep(100).then(() => tx.step('b', debit))]),
      -10,
    ));

  test('when a limiter holds finished steps behind an unfinished one', () => {
    const lastIsDone = deferred();
    const steps = (tx, limit, first) =>
      Promise.all(
        [...'abc'].map((name) =>
          limit(() => tx.step(name, name === 'a' ? first : debit).then(() => name === 'c' && lastIsDone.resolve())),
        ),
      );
    return expectCommit(
      (tx) => steps(tx, pLimit(2), () => lastIsDone.promise.then(later)),
      (tx) => steps(tx, pLimit(1), debit),
      -15,
    );
  });

  test('after the branch that would have asked has failed', () => {
    const lookUp = vi.fn().mockRejectedValueOnce(new Error('The lookup is down'));
    return expectCommit(
      (tx) => tx.step('b', debit).then(later),
      (tx) =>
        Promise.all([
          tx.step('a', debit),
          sleep(30)
            .then(lookUp)
            .then(() => tx.step('b', debit)),
        ]),
      -10,
    );
  });
});

describe('an edit of a message with finished steps', () => {
  const handler = async ({ body }, tx) => {
    await tx.step('reserve', (tx) => tx.add({ ...at('a'), Add: { balance: -body.cents } }));
    await tx.call('bank', () => (body.cents === 5000 ? Promise.reject(new PermanentError('no')) : later()), REPEAT);
  };

  async function sendEdit(keptSteps) {
    const world = await createWorld();
    await world.send({ id: 'p1', cents: 5000 });
    await world.poll(world.lambda(handler));
    const StringValue = JSON.stringify({ at: new Date().toISOString(), of: [world.failures()[0].store], keptSteps });
    await world.send(
      { id: 'p1', cents: 500 },
      { MessageAttributes: { 'once.edit': { DataType: 'String', StringValue } } },
    );
    await world.poll(world.lambda(handler));
    return world;
  }

  test('does not resume them unasked', async () => {
    const world = await sendEdit(undefined);
    expect(world.failures().map(({ reason }) => reason)).toEqual(['PermanentError', 'KeyReused']);
  });

  test('takes them over if it may, so that a late copy of the old body cannot go on', async () => {
    const world = await sendEdit(1);
    expect(world.logs().at(-1)).toMatchObject({ reason: 'RetryLater' });
    await world.send({ id: 'p1', cents: 5000 });
    await world.poll(world.lambda(handler));
    expect(world.failures().map(({ reason }) => reason)).toEqual(['PermanentError', 'KeyReused']);
  });
});

test.each([
  ['results', () => 'quoted'],
  ['answers', () => Promise.reject(new PermanentError('No quote'))],
])('unchanged code goes on when its %s reach a limiter out of order', async (_name, quote) => {
  const paid = [];
  let hasRefused = false;
  const pay = (id) => {
    if (paid.length < 3 || hasRefused) return paid.push(id);
    hasRefused = true;
    return later();
  };
  const handler = (tx) => {
    const limit = pLimit(2);
    const payAfterQuote = async (id) => {
      await tx.call(`quote-${id}`, () => sleep(60 - 10 * id).then(quote), REPEAT).catch(() => {});
      await limit(() => tx.call(`pay-${id}`, () => pay(id), REPEAT));
    };
    return Promise.all([0, 1, 2, 3, 4, 5].map(payAfterQuote));
  };
  const world = await runInTurn(handler, handler, { timeoutSeconds: 30 });
  expect(world.failures()).toEqual([]);
  expect([hasRefused, paid.sort()]).toEqual([true, [0, 1, 2, 3, 4, 5]]);
});
