import { createProducer, NumberValue, OnceError, PermanentError, RetryLater } from 'sqs-once';
import { ConnectionCut } from 'sqs-once/testing';
import { describe, expect, test, vi } from 'vitest';
import { settleCall } from '../../lib/store/progress.js';
import { Store } from '../../lib/store/store.js';
import { sleep, useVirtualTime } from '../support/virtual-time.js';
import { createWorld, credit, deferred, denied, lambdaContext } from '../support/world.js';

const TableName = 'accounts';
const REPEAT = { ifUnknown: 'repeat' };
const add = (tx, balance, more = {}) =>
  tx.add({ TableName, Key: { id: 'a' }, Add: { balance }, ...more }, { onConditionFailed: 'dead-letter' });
const failOnce = ({ attempt }) => attempt === 1 && Promise.reject(new Error('later'));
const operations = (world) =>
  world.requests.filter(({ service }) => service === 'dynamodb').map(({ operation }) => operation);

async function run(handler, { seconds = 3600, ...options } = {}, world = undefined) {
  world ??= await createWorld();
  await world.send({ id: 'p1' });
  await world.runFor(seconds, world.lambda(handler, options));
  return world;
}

describe('a step', () => {
  test('commits at once, and later runs get its result without running it', async () => {
    const world = await createWorld();
    const seen = [];
    const reserve = vi.fn((tx) => {
      add(tx, 5);
      tx.publish('out', { reserved: true });
      return { at: new Date() };
    });
    await run(
      async (message, tx) => {
        seen.push([await tx.step('reserve', reserve), await world.balance()]);
        await failOnce(message);
        add(tx, 100);
        tx.publish('out', { paid: true });
      },
      {},
      world,
    );

    expect(reserve).toHaveBeenCalledTimes(1);
    expect(seen).toEqual([[{ at: expect.any(Date) }, 5], seen[0]]);
    expect(await world.balance()).toBe(105);
    expect(world.bodies(world.outUrl)).toEqual([{ reserved: true }, { paid: true }]);
    expect(new Set(world.outgoingIds()).size).toBe(2);
  });

  test('costs one transaction, and a call two plain writes', async () => {
    const world = await run(async (_message, tx) => {
      await tx.step('reserve', (tx) => add(tx, 5));
      await tx.call('bank', () => 'ok');
      add(tx, 1);
    });
    expect(operations(world)).toEqual([
      'BatchGetItem',
      'TransactWriteItems',
      'PutItem',
      'PutItem',
      'TransactWriteItems',
    ]);
    expect(await world.scan('store')).toEqual([expect.not.objectContaining({ steps: expect.anything() })]);
  });

  test.each(['TransactWriteItems', 'PutItem'])('is applied once if the replies to %s are lost', async (operation) => {
    const world = await createWorld();
    world.fault(operation, (_input, next) => next().finally(() => Promise.reject(new ConnectionCut())), 4);
    const bank = vi.fn();
    await run(
      async (_message, tx) => {
        await tx.step('reserve', (tx) => add(tx, 5));
        await tx.call('bank', bank);
        add(tx, 1);
      },
      {},
      world,
    );
    expect(await world.balance()).toBe(6);
    expect(bank).toHaveBeenCalledTimes(1);
  });

  test('is applied once although the look for duplicates fails to show it', async () => {
    const world = await createWorld();
    const handler = async (message, tx) => {
      await tx.step('reserve', (tx) => add(tx, 5));
      if (message.record.messageId === first) throw new PermanentError('no');
    };
    const first = await world.send({ id: 'p1' });
    await world.poll(world.lambda(handler));
    world.fault('BatchGetItem', denied);
    await run(handler, {}, world);
    expect(await world.balance()).toBe(5);
    expect(world.metrics().at(-1)).toMatchObject({ Committed: 1 });
  });

  test('may read, and runs beside other steps and calls', async () => {
    const increment = async (tx) => {
      const { balance = 0 } = (await tx.get({ TableName, Key: { id: 'a' } })) ?? {};
      tx.put({ TableName, Item: { id: 'a', balance: balance + 1 } });
    };
    const bank = vi.fn();
    const world = await run((_message, tx) =>
      Promise.all([1, 2, 3].flatMap((n) => [tx.step(`s${n}`, increment), tx.call(`c${n}`, bank)])),
    );
    expect(await world.balance()).toBe(3);
    expect(bank).toHaveBeenCalledTimes(3);
    expect(world.logs()).toEqual([]);
  });

  test('on FIFO holds its group until what it published is sent, in order', async () => {
    const world = await createWorld({ fifo: true });
    world.fault('SendMessageBatch', denied, 2);
    await world.sendAll([{ id: 1 }, { id: 2 }]);
    await world.runFor(
      3600,
      world.lambda(async ({ key }, tx) => {
        await tx.step('first', (tx) => tx.publish('ordered', `${key}1`, { groupId: 'g' }));
        tx.publish('ordered', `${key}2`, { groupId: 'g' });
      }),
    );
    expect(world.bodies(world.orderedUrl)).toEqual([11, 12, 21, 22]);
  });
});

test('a result is the same value on the first run and on a replay', async () => {
  const value = {
    plain: [1.5, 'é💶\ud800', null, undefined, true],
    long: [2n ** 70n, 5n, new NumberValue('99999999999999.99'), Number.NaN],
    more: [new Date(0), Buffer.of(0, 255), new Set([1]), new Map([[{ a: 1 }, 2]])],
    tagged: { $date: 'no date' },
    ['__proto__']: 1,
  };
  const seen = [];
  await run(async (message, tx) => {
    seen.push(await tx.call('bank', () => value));
    await failOnce(message);
  });
  expect(seen).toEqual([value, value]);
  expect(seen[1]).toStrictEqual(seen[0]);
});

describe('a call that leaves no result', () => {
  const breaksOnce = () => vi.fn().mockRejectedValueOnce(new Error('socket hang up')).mockResolvedValue('paid');

  test("is repeated under 'repeat', with the same key, which no other call has", async () => {
    const bank = breaksOnce();
    const handler = async (_message, tx) => [await tx.call('bank', bank, REPEAT), await tx.call('mail', bank, REPEAT)];
    const world = await run(handler);
    await world.send({ id: 'p2' });
    await world.poll(world.lambda(handler));
    const keys = bank.mock.calls.map(([{ key }]) => key);
    expect(keys).toEqual([keys[0], keys[0], ...keys.slice(2)]);
    expect(new Set(keys).size).toBe(4);
  });

  test.each([
    [{ result: 'found' }, 'found', 1],
    ['repeat', 'paid', 2],
  ])('asks `ifUnknown`, whose answer is %j', async (answer, result, calls) => {
    const [bank, ifUnknown] = [breaksOnce(), vi.fn(() => answer)];
    const world = await run(async (_message, tx) =>
      tx.put({ TableName, Item: { id: 'a', result: await tx.call('bank', bank, { ifUnknown }) } }),
    );
    expect(await world.account()).toMatchObject({ result });
    expect(bank).toHaveBeenCalledTimes(calls);
    expect(ifUnknown.mock.calls).toMatchObject([[{ key: bank.mock.calls[0][0].key }]]);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('lookup is down'))],
    ['gives no answer', () => undefined],
  ])('is not repeated, and cannot be got past, while `ifUnknown` %s', async (_name, ifUnknown) => {
    const bank = breaksOnce();
    const world = await run(
      async (message, tx) => {
        await tx.call('bank', bank, { ifUnknown }).catch(() => failOnce(message));
        add(tx, 5);
      },
      { maxAttempts: 3 },
    );
    expect(bank).toHaveBeenCalledTimes(1);
    expect(await world.balance()).toBeUndefined();
  });

  test.each([
    [{ result: 'by hand' }, 'by hand', 1],
    ['not-made', 'paid', 2],
  ])("is a dead letter under 'dead-letter', until it is settled as %j", async (settlement, result, calls) => {
    const bank = breaksOnce();
    const handler = async (_message, tx) => {
      await tx.step('reserve', (tx) => add(tx, 5));
      tx.put({ TableName, Item: { id: 'r', result: await tx.call('bank', bank, { ifUnknown: 'dead-letter' }) } });
    };
    const world = await run(handler);
    const steps = [
      { name: 'reserve', kind: 'step', state: 'done' },
      { name: 'bank', kind: 'call', state: 'unknown' },
    ];
    expect(world.failures()).toMatchObject([
      { reason: 'CallOutcomeUnknown', steps, errorMessage: expect.stringContaining(bank.mock.calls[0][0].key) },
    ]);

    await settleBank(world, settlement);
    await run(handler, {}, world);
    expect(await world.account('r')).toMatchObject({ result });
    expect(await world.balance()).toBe(5);
    expect(bank).toHaveBeenCalledTimes(calls);
  });

  test('is not settled by a word that was given on an earlier try', async () => {
    const bank = vi.fn().mockRejectedValue(new Error('no answer'));
    const handler = (_message, tx) => tx.call('bank', bank, { ifUnknown: 'dead-letter' });
    const world = await run(handler);
    const tryAgainBeforeTheReply = async (_input, next) => {
      await next();
      await run(handler, {}, world);
      return new ConnectionCut();
    };
    world.fault('PutItem', tryAgainBeforeTheReply, 1);

    const found = await settleBank(world, 'not-made');
    await run(handler, {}, world);
    expect(bank).toHaveBeenCalledTimes(2);
    expect(found).toBe('tried again');
  });

  test.each([
    ['a class instance', new URL('http://localhost'), 'cannot be stored'],
    ['too much', 'x'.repeat(360 * 1024), '350 KB'],
  ])('because it returned %s is an error that names it, and is not repeated unasked', async (_name, value, cause) => {
    const bank = vi.fn(() => value);
    const handler = (_message, tx) => tx.call('bank', bank, REPEAT).catch(() => {});
    const world = await run(handler, {}, await run(handler));
    expect(world.failures()).toMatchObject([
      { reason: 'InvalidTransaction', errorMessage: expect.stringMatching(new RegExp(`"bank".*${cause}`)) },
      { reason: 'CallOutcomeUnknown' },
    ]);
    expect(bank).toHaveBeenCalledTimes(1);
  });

  test.each([new RetryLater(1), new PermanentError('declined')])('is known not to be made after %s', async (error) => {
    const bank = vi.fn().mockRejectedValueOnce(error).mockResolvedValue('paid');
    const handler = (_message, tx) => tx.call('bank', bank, { ifUnknown: 'dead-letter' });
    const world = await run(handler, {}, await run(handler));
    expect(bank).toHaveBeenCalledTimes(2);
    expect(world.failures().filter(({ reason }) => reason !== 'PermanentError')).toEqual([]);
  });

  test.each([
    [
      'repeat',
      -5,
      [
        {
          reason: 'CallOutcomeUnknown',
          errorMessage: expect.stringMatching(/refused.*blocked/),
          steps: [{}, { state: 'unknown' }],
        },
      ],
    ],
    [() => 'repeat', 0, []],
  ])(
    'whose repeat is refused has given an answer only if a lookup found nothing: %s',
    async (ifUnknown, balance, failures) => {
      const bank = vi
        .fn()
        .mockRejectedValueOnce(new Error('socket hang up'))
        .mockRejectedValue(new PermanentError('blocked'));
      const world = await run(async (_message, tx) => {
        await tx.step('reserve', (tx) => add(tx, -5));
        await tx.call('bank', bank, { ifUnknown }).catch((error) => {
          if (!(error instanceof PermanentError)) throw error;
          add(tx, 5);
        });
      });
      expect(bank).toHaveBeenCalledTimes(2);
      expect(world.failures()).toMatchObject(failures);
      expect(await world.balance()).toBe(balance);
    },
  );
});

test("a producer's unknown outcome is no answer to the call that wraps it", async () => {
  const unknown = new OnceError('CallOutcomeUnknown', 'The inner call left no result.');
  const world = await run(async (_message, tx) => {
    await tx.step('reserve', (tx) => add(tx, -5));
    await tx.call('pay', () => Promise.reject(unknown), REPEAT).catch(() => tx.step('release', (tx) => add(tx, 5)));
  });
  expect(world.failures()).toMatchObject([{ reason: 'CallOutcomeUnknown' }]);
  expect(await world.balance()).toBe(-5);
});

describe('an error that the handler has caught and acted on comes again on a replay', () => {
  test('so a declined payment is not made after its reservation is released', async () => {
    const bank = vi.fn().mockRejectedValueOnce(new PermanentError('declined')).mockResolvedValue('paid');
    const caught = [];
    const world = await run(async (message, tx) => {
      await tx.step('reserve', (tx) => add(tx, -5));
      await tx.call('bank', bank).catch((error) => caught.push(error) && tx.step('release', (tx) => add(tx, 5)));
      await failOnce(message);
    });
    expect(bank).toHaveBeenCalledTimes(1);
    expect(caught).toEqual([new PermanentError('declined'), new PermanentError('declined')]);
    expect(await world.balance()).toBe(0);
  });

  test('so a step whose condition was false does not run after its alternative', async () => {
    const caught = [];
    const world = await run(async (message, tx) => {
      await tx
        .step('take', (tx) => add(tx, -5, { Min: { balance: 0 } }))
        .catch((error) => caught.push(error) && tx.step('lend', (tx) => add(tx, 100)));
      await failOnce(message);
    });
    expect(await world.balance()).toBe(100);
    expect(caught.map((error) => error instanceof OnceError && error.name)).toEqual([
      'ConditionFailed',
      'ConditionFailed',
    ]);
  });
});

describe('a call beside a step', () => {
  test("keeps its result although the step's reply is slow", async () => {
    const world = await createWorld();
    const [landed, answered] = [deferred(), deferred()];
    const slowly = async (_input, next) => {
      const reply = await next();
      landed.resolve();
      return answered.promise.then(() => reply);
    };
    world.fault('TransactWriteItems', slowly, 1);
    const bank = vi.fn(() => landed.promise.then(answered.resolve));
    await run(
      (_message, tx) => Promise.all([tx.call('bank', bank), tx.step('reserve', (tx) => add(tx, 5))]),
      {},
      world,
    );
    expect(world.logs()).toEqual([]);
    expect(bank).toHaveBeenCalledTimes(1);
    expect(await world.balance()).toBe(5);
  });

  test('is tried again after an error that the handler did not catch', async () => {
    const failed = deferred();
    const mail = vi.fn().mockRejectedValueOnce(new Error('ECONNRESET'));
    const world = await run((_message, tx) =>
      Promise.all([
        tx.call('mail', mail, REPEAT).finally(failed.resolve),
        tx.step('book', (tx) => failed.promise.then(() => add(tx, 5))),
      ]),
    );
    expect(mail).toHaveBeenCalledTimes(2);
    expect(await world.balance()).toBe(5);
    expect(world.failures()).toEqual([]);
  });
});

describe('two copies of a message', () => {
  test('in one batch leave time between a broken call and the question whether it was made', async () => {
    const world = await createWorld();
    const ifUnknown = vi.fn(() => 'repeat');
    await world.sendAll([{ id: 'p1' }, { id: 'p1' }]);
    await world.poll(
      world.lambda((_message, tx) => tx.call('bank', () => Promise.reject(new Error('socket hang up')), { ifUnknown })),
    );
    expect(ifUnknown).not.toHaveBeenCalled();
    expect(world.logs().map(({ reason }) => reason)).toEqual(['Error', 'RetryLater']);
  });

  test('in one batch are not refused because of the step that the first has done', async () => {
    const world = await createWorld();
    await world.put({ id: 'a', balance: 5 });
    await world.sendAll([{ id: 'p1' }, { id: 'p1' }]);
    await world.poll(
      world.lambda(async (_message, tx) => {
        await tx.step('reserve', async (tx) => {
          if ((await tx.get({ TableName, Key: { id: 'a' } })).balance < 5) throw new PermanentError('no funds');
          add(tx, -5);
        });
        throw new Error('later');
      }),
    );
    expect(world.logs().map(({ errorMessage }) => errorMessage)).toEqual(['later', 'later']);
  });

  test('do not overlap while the first, past its deadline, is still making its call', async () => {
    useVirtualTime();
    const world = await createWorld();
    const [early, late] = await twoInvocations(world);
    const finish = deferred();
    const bank = vi.fn(() => finish.promise);
    const lambda = world.lambda((_message, tx) => tx.call('bank', bank, REPEAT));
    await lambda(early, lambdaContext(2000));
    const leaseOf = async () => (await world.records())[0].steps[0].lostAt;
    const first = await leaseOf();
    await sleep(20_000);
    expect(await leaseOf()).toBeGreaterThan(first);
    world.skip((first - Date.now()) / 1000 + 61);
    await lambda(late, lambdaContext());
    expect(bank).toHaveBeenCalledTimes(1);
    finish.resolve();
    await expect.poll(async () => (await world.records())[0].steps[0].state).toBe('done');
  });

  async function twoInvocations(world) {
    await world.sendAll([{ id: 'p1' }, { id: 'p1' }]);
    return [1, 2].map(() => world.aws.receiveEvent({ queueUrl: world.queueUrl, batchSize: 1 }));
  }

  test('in two invocations at once make one call', async () => {
    const world = await createWorld();
    const bank = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 100)));
    const handler = async (message, tx) => {
      await tx.step('reserve', (tx) => add(tx, 100));
      await tx.call('bank', bank);
      credit(message, tx);
    };
    await Promise.all((await twoInvocations(world)).map((event) => world.lambda(handler)(event, lambdaContext())));
    await world.runFor(3600, world.lambda(handler));
    expect(bank).toHaveBeenCalledTimes(1);
    expect(await world.balance()).toBe(105);
    expect(world.queued(world.dlqUrl)).toEqual([]);
  });

  test('of which one outlives its invocation keep the later result', async () => {
    const world = await createWorld();
    const [early, late] = await twoInvocations(world);
    let finishEarly;
    const seen = [];
    const handlerOf = (bank) =>
      world.lambda(async (_message, tx) => {
        seen.push(await tx.call('bank', bank, REPEAT));
        throw new Error('later');
      });
    const outliving = handlerOf(() => new Promise((resolve) => (finishEarly = resolve)))(early, lambdaContext());
    await expect.poll(() => finishEarly).toBeDefined();
    world.skip(120);
    await handlerOf(() => 'later')(late, lambdaContext());
    finishEarly('earlier');
    await outliving;
    await world.again(handlerOf(() => 'never'));
    expect(new Set(seen)).toEqual(new Set(['later']));
    expect(seen.length).toBeGreaterThan(1);
  });
});

describe('a key with steps begun', () => {
  const handler = async ({ body }, tx) => {
    if (body.other) return add(tx, 1000);
    await tx.step('reserve', (tx) => add(tx, 5));
    if (!body.mended) throw new PermanentError('no');
  };

  test.each([false, true])(
    'refuses another payload, even one that has no steps (look for duplicates fails: %s)',
    async (blind) => {
      const world = await run(handler);
      if (blind) world.fault('BatchGetItem', denied);
      await world.send({ id: 'p1', other: true });
      await world.poll(world.lambda(handler));
      expect(world.failures().map(({ reason, steps }) => [reason, steps?.length])).toEqual([
        ['PermanentError', 1],
        ['KeyReused', undefined],
      ]);
      expect(await world.balance()).toBe(5);
    },
  );

  test("does not lend them to another payload under `onKeyReuse: 'ack'`", async () => {
    const world = await run(handler);
    await world.send({ id: 'p1', mended: true });
    await world.poll(world.lambda(handler, { onKeyReuse: 'ack' }));
    expect(world.failures().at(-1).reason).toBe('KeyReused');
  });

  test("resumes with an operator's edit that keeps them", async () => {
    const world = await run(handler);
    const { fingerprint, parts } = world.failures()[0].store;
    const StringValue = JSON.stringify({ at: new Date().toISOString(), of: [{ fingerprint, parts }], keptSteps: 1 });
    await world.send(
      { id: 'p1', mended: true },
      { MessageAttributes: { 'once.edit': { DataType: 'String', StringValue } } },
    );
    await world.poll(world.lambda(handler));
    expect(world.metrics().at(-1)).toMatchObject({ Committed: 1 });
    expect(await world.balance()).toBe(5);
  });

  test('is kept for as long as a dedup record', async () => {
    const world = await run(handler, { seconds: 1, retentionSeconds: 1000 });
    const [{ expiresAt }] = await world.records();
    expect(expiresAt - Date.now() / 1000).toBeGreaterThan(990);
  });
});

test.each([
  [
    'after tx.get',
    (tx, bank) => tx.get({ TableName, Key: { id: 'a' } }).then(() => tx.call('bank', bank)),
    'Move the read into a step',
  ],
  ['after tx.lock', (tx, bank) => tx.lock('a').then(() => tx.step('s', bank)), 'Move the read into a step'],
  ['under a name that is taken', (tx, bank) => tx.step('a', () => {}).then(() => tx.call('a', bank)), 'used twice'],
  ['with no name', (tx, bank) => tx.call('', bank), 'needs a name'],
  ['inside a step', (tx, bank) => tx.step('a', (tx) => tx.call('bank', bank)), 'inside a step'],
  ["on the handler's tx inside a step", (tx) => tx.step('a', () => add(tx, 5)), "handler's own `tx`"],
  ['without an await', (tx) => void tx.step('a', () => {}), 'await missing'],
])('what is done %s is refused, even if the error is caught', async (_name, misuse, cause) => {
  const bank = vi.fn();
  const world = await run(async (_message, tx) => misuse(tx, bank)?.catch(() => {}));
  expect(world.failures()).toMatchObject([
    { reason: 'InvalidTransaction', errorMessage: expect.stringContaining(cause) },
  ]);
  expect(bank).not.toHaveBeenCalled();
  expect(await world.balance()).toBeUndefined();
});

describe('a producer', () => {
  async function createCheckout() {
    const world = await createWorld();
    return { world, producer: createProducer({ ...world.shared, name: 'checkout' }) };
  }

  test('resumes its steps and calls when it is called again', async () => {
    const { world, producer } = await createCheckout();
    const bank = vi.fn();
    const checkout = (fails) =>
      producer.transaction('o1', async (tx) => {
        await tx.step('reserve', (tx) => [add(tx, 5), tx.publish('out', 1)]);
        await tx.call('bank', bank);
        if (fails) throw new Error('later');
      });
    await expect(checkout(true)).rejects.toThrow('later');
    expect(await checkout(false)).toBe('committed');
    expect(await checkout(false)).toBe('duplicate');
    expect(bank).toHaveBeenCalledTimes(1);
    expect(await world.balance()).toBe(5);
    expect(world.bodies(world.outUrl)).toEqual([1]);
  });

  test.each([false, true])('gives every repeat of a request the first answer (publishing: %s)', async (publishes) => {
    const { world, producer } = await createCheckout();
    const request = (payload) =>
      producer.request({ id: 'o1', payload }, (tx) => {
        add(tx, 5);
        if (publishes) tx.publish('out', 1);
        return { orderId: crypto.randomUUID(), at: new Date() };
      });
    const answers = [
      ...(await Promise.all([request({ a: 1, b: 2 }), request({ b: 2, a: 1 })])),
      await request({ a: 1, b: 2 }),
    ];
    expect(answers).toEqual([{ orderId: expect.any(String), at: expect.any(Date) }, answers[0], answers[0]]);
    expect(await world.balance()).toBe(5);
    await expect(request({ a: 2 })).rejects.toMatchObject({ name: 'KeyReused' });
  });

  test('refuses a request whose id a transaction has used, or whose steps another payload began', async () => {
    const { producer } = await createCheckout();
    await producer.transaction('o1', () => {});
    await expect(producer.request({ id: 'o1', payload: 1 }, () => 1)).rejects.toMatchObject({ name: 'KeyReused' });
    const stage = (tx) => tx.step('a', () => {}).then(() => Promise.reject(new Error('later')));
    await expect(producer.request({ id: 'o2', payload: 1 }, stage)).rejects.toThrow('later');
    await expect(producer.request({ id: 'o2', payload: 2 }, stage)).rejects.toMatchObject({ name: 'KeyReused' });
  });

  test.each([() => {}, 'x'.repeat(360 * 1024)])(
    'commits nothing of a request whose answer cannot be stored (%#)',
    async (answer) => {
      const { world, producer } = await createCheckout();
      await expect(producer.request({ id: 'o1', payload: 1 }, (tx) => add(tx, 5) ?? answer)).rejects.toMatchObject({
        name: 'InvalidTransaction',
      });
      expect(await world.balance()).toBeUndefined();
    },
  );
});

async function settleBank(world, settlement) {
  const store = new Store(world.dynamodb, 'store');
  const { pk, revision } = await store.read('consumer#payments#p1');
  return settleCall(store, pk, { name: 'bank', revision }, settlement);
}
