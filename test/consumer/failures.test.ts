import { PermanentError, RetryLater } from 'sqs-once';
import { ServiceError } from 'sqs-once/testing';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { sleep, useVirtualTime } from '../support/virtual-time.js';
import { createWorld, credit, denied, lambdaContext, never } from '../support/world.js';

const obey = (message, tx) => {
  credit(message, tx);
  if (message.body.id === 'permanent') throw new PermanentError('no ledger for XYZ');
  if (message.body.id === 'transient') throw new Error('bank is down');
};
const MIXED = [{ id: 'good' }, { id: 'permanent' }, { id: 'transient' }];

test('a message that is in its batch twice leaves the queue once one delivery has dead-lettered it', async () => {
  const world = await createWorld();
  await world.send({ id: 'a' });
  const [record] = world.aws.receiveEvent({ queueUrl: world.queueUrl }).Records;
  const errors = [new PermanentError('no ledger'), new Error('bank is down')];
  const lambda = world.lambda(() => Promise.reject(errors.shift()));

  expect(await lambda({ Records: [record, { ...record }] }, lambdaContext())).toEqual({ batchItemFailures: [] });
  expect(errors, 'errors that no run threw').toEqual([]);
  expect(world.failures()).toMatchObject([{ reason: 'PermanentError' }]);
});

describe('good, permanent and transient in one batch', () => {
  test('make one commit, one dead letter and one reported failure', async () => {
    const world = await createWorld();
    const ids = await world.sendAll(MIXED);
    const { failed } = await world.poll(world.lambda(obey));

    expect([failed, await world.balance()]).toEqual([[ids[2]], 5]);
    expect(world.failures()).toMatchObject([
      {
        reason: 'PermanentError',
        errorMessage: 'no ledger for XYZ',
        attempts: 1,
        key: 'permanent',
        consumer: 'payments',
      },
    ]);
  });

  test.each([true, false])(
    'lose nothing by default, with ReportBatchItemFailures %s',
    async (reportBatchItemFailures) => {
      const world = await createWorld();
      const ids = await world.sendAll(MIXED);
      const { error } = await world.poll(world.lambda(obey, { partialResponses: undefined }), {
        reportBatchItemFailures,
      });

      expect(error.message).toMatch(/1 of 3 messages will be retried.*bank is down/);
      expect(world.queued().map(({ MessageId }) => MessageId)).toEqual([ids[2]]);
      expect([await world.balance(), world.failures().length]).toEqual([5, 1]);
    },
  );
});

describe('a retry', () => {
  test('waits longer each time, with jitter and a cap, and the last goes to the DLQ with its error', async () => {
    const world = await createWorld();
    const attempts = [];
    const lambda = world.lambda(({ attempt }) => {
      attempts.push(attempt);
      throw new Error(`down ${attempt}`);
    });
    await world.send({ id: 'p1' });
    while (world.queued().length > 0) await world.again(lambda);

    expect(attempts).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
    const ceilings = [20, 40, 80, 160, 320, 640, 900];
    expect(world.delays().map((delay, at) => delay >= ceilings[at] / 2 && delay <= ceilings[at])).toEqual(
      ceilings.map(() => true),
    );
    expect(world.delays()).not.toEqual(ceilings);
    expect(world.failures()).toMatchObject([{ reason: 'AttemptsExhausted', errorMessage: 'down 8', attempts: 8 }]);
  });

  test('is still reported if the visibility call fails', async () => {
    const world = await createWorld();
    world.fault('ChangeMessageVisibilityBatch', denied);
    const id = await world.send({ id: 'transient' });
    expect((await world.poll(world.lambda(obey))).failed).toEqual([id]);
  });

  test('gets no delay once its invocation has ended, since that could outlast the retention', async () => {
    useVirtualTime();
    const world = await createWorld();
    const failLate = () => sleep(60_000).then(() => new ServiceError('InternalError', 'Busy', { status: 500 }));
    world.fault('ChangeMessageVisibilityBatch', failLate, 1);
    const id = await world.send({ id: 'transient' });
    expect((await world.poll(world.lambda(obey), { timeoutSeconds: 3 })).failed).toEqual([id]);
    await sleep(120_000);
    expect(world.delays()).toHaveLength(1);
  });

  test.each([
    [0, 0, 0],
    [300, 300, 300],
    [1e9, 42_000, 43_199],
  ])('after RetryLater(%i) waits between %i and %i s', async (seconds, least, most) => {
    const world = await createWorld();
    await world.send({ id: 'p1' });
    await world.poll(world.lambda(() => Promise.reject(new RetryLater(seconds))));
    expect(world.delays()[0]).toBeGreaterThanOrEqual(least);
    expect(world.delays()[0]).toBeLessThanOrEqual(most);
    expect(world.logs()).toMatchObject([{ outcome: 'retried', reason: 'RetryLater' }]);
  });

  test.each([
    [
      'a missing table',
      'ResourceNotFoundException',
      (_m, tx) => tx.add({ TableName: 'nope', Key: { id: 'a' }, Add: { n: 1 } }),
    ],
    ['an unset table name', 'InvalidSettings', (_m, tx) => tx.put({ TableName: undefined, Item: { id: 'a' } })],
    ['a wrong key name', 'WriteRefused', (_m, tx) => tx.put({ TableName: 'accounts', Item: { key: 'a' } })],
    ['an error with no text', 'Error', () => Promise.reject(Object.assign(new Error(), { message: null }))],
    ['a thrown string', 'Error', () => Promise.reject('oops')],
    ['a thrown undefined', 'Error', () => Promise.reject()],
  ])('follows %s', async (_name, errorName, handler) => {
    const world = await createWorld();
    const id = await world.send({ id: 'p1' });
    expect((await world.poll(world.lambda(handler))).failed).toEqual([id]);
    expect([world.logs()[0].errorName, world.failures()]).toEqual([errorName, []]);
  });

  test('follows access denied, and at the last receive the DLQ names it', async () => {
    const world = await createWorld({ maxReceiveCount: 3 });
    for (const operation of ['TransactWriteItems', 'BatchGetItem', 'GetItem']) world.fault(operation, denied);
    const lambda = world.lambda(credit, { maxAttempts: 2, maxWaitSeconds: 10 });
    const id = await world.send({ id: 'p1' });
    expect((await world.poll(lambda)).failed).toEqual([id]);
    await world.runFor(600, lambda);
    expect(world.failures()).toMatchObject([{ limit: 'maxReceiveCount', errorName: 'AccessDeniedException' }]);
  });
});

describe('a false business condition', () => {
  const reserve = (options) => (message, tx) => {
    credit(message, tx);
    const input = {
      TableName: 'accounts',
      Key: { id: 'stock' },
      UpdateExpression: 'ADD available :minusOne',
      ConditionExpression: 'available > :zero',
      ExpressionAttributeValues: { ':minusOne': -1, ':zero': 0 },
    };
    tx.update(input, options);
  };

  test('names the write, leaves no dedup record, and is retried until it holds', async () => {
    const world = await createWorld();
    const id = await world.send({ id: 'o1' });
    expect((await world.poll(world.lambda(reserve()))).failed).toEqual([id]);
    expect(world.logs()[0].errorMessage).toBe(
      'The condition of tx.update (write 2) on accounts was false: available > :zero.',
    );
    expect([await world.records(), await world.balance()]).toEqual([[], undefined]);

    await world.put({ id: 'stock', available: 1 });
    await world.again(world.lambda(reserve()));
    expect([await world.balance(), world.queued()]).toEqual([5, []]);
  });

  test('goes to the DLQ where that write opts in', async () => {
    const world = await createWorld();
    await world.send({ id: 'o1' });
    await world.poll(world.lambda(reserve({ onConditionFailed: 'dead-letter' })));
    expect(world.failures()).toMatchObject([
      { reason: 'ConditionFailed', errorMessage: expect.stringContaining('id="stock"') },
    ]);
  });

  test('is a duplicate if the dedup condition is false too', async () => {
    const world = await createWorld();
    await world.put({ id: 'stock', available: 1 });
    for (const read of ['BatchGetItem', 'GetItem']) world.fault(read, denied);
    for (const _copy of [1, 2]) {
      await world.send({ id: 'o1' });
      await world.poll(world.lambda(reserve({ onConditionFailed: 'dead-letter' })));
    }
    expect([world.queued(), world.failures(), world.metrics()[1].Duplicate]).toEqual([[], [], 1]);
  });
});

describe('near the deadline', () => {
  beforeEach(useVirtualTime);

  test('the answer lists the hanging handler alone, whose signal is aborted', async () => {
    const world = await createWorld();
    let hanging;
    const lambda = world.lambda((message, tx) => {
      if (message.body.id !== 'p3') return credit(message, tx);
      hanging = message;
      return never();
    });
    const ids = await world.sendAll([{ id: 'p1' }, { id: 'p2' }, { id: 'p3' }]);
    const { failed } = await world.poll(lambda, { timeoutSeconds: 3 });
    expect([failed, await world.balance(), hanging.signal.aborted]).toEqual([[ids[2]], 10, true]);
  });

  test('nothing new starts, nothing commits, and neither message uses up an attempt', async () => {
    const world = await createWorld();
    const handler = vi.fn((message, tx) => {
      credit(message, tx);
      world.skip(26);
    });
    const ids = await world.sendAll([{ id: 'p1' }, { id: 'p2' }]);
    const { failed } = await world.poll(world.lambda(handler, { concurrency: 1, maxAttempts: 1 }), {
      timeoutSeconds: 30,
    });

    expect(handler).toHaveBeenCalledTimes(1);
    expect([failed, world.sent('TransactWriteItems')]).toEqual([ids, []]);
    expect(world.failures()).toEqual([]);
  });

  test('a hanging schema and a hanging look for duplicates hold up no other message', async () => {
    const world = await createWorld();
    world.fault('BatchGetItem', never);
    const schema = { '~standard': { validate: (value) => (value.id === 'hangs' ? never() : { value }) } };
    const [hanging] = await world.sendAll([{ id: 'hangs' }, { id: 'p2' }]);
    const { failed } = await world.poll(world.lambda(credit, { decoding: { schema }, logger: { warn() {} } }), {
      timeoutSeconds: 4,
    });
    expect([failed, await world.balance()]).toEqual([[hanging], 5]);
  });

  test('a hanging commit leaves time to delete the finished messages', async () => {
    const world = await createWorld();
    world.fault('TransactWriteItems', never);
    const [id] = await world.sendAll([{ id: 'p1' }, '{oops']);
    await world.poll(world.lambda(credit, { partialResponses: false }), { timeoutSeconds: 4 });
    await expect.poll(() => world.queued().map(({ MessageId }) => MessageId)).toEqual([id]);
  });
});

test('no more handlers run at once than `concurrency`', async () => {
  useVirtualTime();
  const world = await createWorld();
  let [running, most] = [0, 0];
  const handler = async (message, tx) => {
    most = Math.max(most, ++running);
    await sleep(2);
    running--;
    credit(message, tx);
  };
  await world.sendAll(Array.from({ length: 12 }, (_, id) => ({ id })));
  await world.poll(world.lambda(handler, { concurrency: 3 }));
  expect([most, await world.balance()]).toEqual([3, 60]);
});
