import { RetryLater } from 'sqs-once';
import { ServiceError } from 'sqs-once/testing';
import { describe, expect, test } from 'vitest';
import { createWorld, credit, denied, never } from '../support/world.js';

const [MINUTE, HOUR, DAY] = [60, 3600, 86_400];
const numbered = (count, from = 0) => Array.from({ length: count }, (_, at) => ({ id: from + at }));
const down = () => Promise.reject(new Error('the bank is down'));
const DYNAMODB = ['BatchGetItem', 'GetItem', 'PutItem', 'UpdateItem', 'TransactWriteItems'];
const unavailable = () => new ServiceError('InternalServerError', 'Down', { status: 500 });

/** As the constructs set a queue up. */
const createQueue = (more = {}) =>
  createWorld({ maxReceiveCount: 1000, queue: { MessageRetentionPeriod: String(14 * DAY) }, ...more });

/** Like `runFor`, in steps, so that retries share batches and the test stays quick. */
async function runCoarsely(world, seconds, lambda, step = MINUTE) {
  for (let passed = 0; passed < seconds; passed += step) {
    world.skip(step);
    while (await world.poll(lambda));
  }
}

function breakAll(world, operations, fault = unavailable) {
  const heals = operations.map((operation) => world.fault(operation, fault));
  return () => heals.map((heal) => heal());
}

const outageLines = (world) =>
  world
    .logs()
    .map(({ message }) => message.split(':')[0])
    .filter((text) => text.startsWith('Outage'));

test('three bad messages are no outage, though they also failed before their keys were read', async () => {
  const world = await createQueue();
  const lambda = world.lambda(down, { maxAttempts: 2 });
  await world.sendAll(numbered(3));
  await world.poll(lambda);
  const heal = world.fault('BatchGetItem', denied);
  await runCoarsely(world, 10 * MINUTE, lambda);
  heal();
  await world.runFor(HOUR, lambda);
  expect(world.failures().map(({ limit }) => limit)).toEqual(['maxAttempts', 'maxAttempts', 'maxAttempts']);
});

describe('no good message is dead-lettered', () => {
  test.each([30 * MINUTE, 2 * HOUR])(
    'when the dependency is down for %i s, and all apply within 16 minutes of its return',
    async (seconds) => {
      const world = await createQueue();
      await world.sendAll(numbered(100));
      await runCoarsely(world, seconds, world.lambda(down), 10 * MINUTE);
      await runCoarsely(world, 16 * MINUTE, world.lambda(), 4 * MINUTE);
      expect(world.queued(world.dlqUrl)).toEqual([]);
      expect(await world.balance()).toBe(500);
      expect(outageLines(world)).toEqual(['Outage started', 'Outage ended']);
      expect(Math.max(...world.metrics().map(({ OutageSeconds = 0 }) => OutageSeconds))).toBeGreaterThan(seconds / 2);
    },
  );

  test('when every message meets another instance, alone', async () => {
    const world = await createQueue();
    await world.sendAll(numbered(5));
    await world.runFor(2 * HOUR, (event, context) => world.lambda(down)(event, context), { batchSize: 1 });
    expect(world.queued()).toHaveLength(5);
    expect(outageLines(world)).toEqual(['Outage started']);
  });

  test('when it fails again just after the failure that makes an outage', async () => {
    const world = await createQueue();
    await world.sendAll(numbered(4));
    await world.poll(world.lambda(down, { maxAttempts: 2 }));
    await world.sendAll(numbered(1, 4));
    world.skip(MINUTE);
    const fifthFirst = ({ body }) => (body.id === 4 ? down() : new Promise(setImmediate).then(down));
    const { failed } = await world.poll(world.lambda(fifthFirst, { maxAttempts: 2 }));
    expect(world.failures()).toEqual([]);
    expect(failed).toHaveLength(5);
  });

  test('when the dependency hangs', async () => {
    const world = await createQueue();
    await world.sendAll(numbered(5));
    const hang = async ({ context }) => {
      await new Promise(setImmediate);
      if (context.getRemainingTimeInMillis() > 5000) world.skip(26);
    };
    await world.runFor(HOUR, world.lambda(hang, { maxAttempts: 2 }));
    expect(world.queued()).toHaveLength(5);
    expect(world.queued(world.dlqUrl)).toEqual([]);
    expect(world.logs().filter(({ reason }) => reason === 'DeadlineReached').length).toBeGreaterThan(0);
  });

  test('by RetryLater(60) for 20 minutes, which is no outage either', async () => {
    const world = await createQueue();
    await world.sendAll(numbered(30));
    await runCoarsely(
      world,
      20 * MINUTE,
      world.lambda(() => Promise.reject(new RetryLater(60))),
    );
    await runCoarsely(world, 2 * MINUTE, world.lambda());
    expect(await world.balance()).toBe(150);
    expect(outageLines(world)).toEqual([]);
  });

  test('when DynamoDB is down for 2 hours, and each costs few calls', async () => {
    const world = await createQueue();
    const lambda = world.lambda();
    await world.sendAll(numbered(200));
    const heal = breakAll(world, DYNAMODB);
    await runCoarsely(world, 2 * HOUR, lambda, 10 * MINUTE);
    const calls = world.requests.filter(({ service }) => service === 'dynamodb').length;
    heal();
    await runCoarsely(world, 16 * MINUTE, lambda, 4 * MINUTE);
    expect(world.queued(world.dlqUrl)).toEqual([]);
    expect(await world.balance()).toBe(1000);
    expect(calls / 200).toBeLessThan(20);
    expect(outageLines(world)).toEqual(['Outage started', 'Outage ended']);
  });

  test('when DynamoDB is down on FIFO, where the delay grows and the order holds', async () => {
    const world = await createQueue({ fifo: true });
    await world.sendAll(numbered(15));
    const heal = breakAll(world, DYNAMODB);
    await world.runFor(30 * MINUTE, world.lambda());
    expect(Math.max(...world.delays())).toBeGreaterThanOrEqual(450);
    heal();
    const keys = [];
    await world.runFor(
      16 * MINUTE,
      world.lambda(({ key }) => keys.push(key)),
    );
    expect(keys).toEqual(numbered(15).map(({ id }) => String(id)));
    expect(world.queued(world.dlqUrl)).toEqual([]);
  });

  test.each([
    ['5xx', unavailable],
    ['a throttle', () => new ServiceError('ThrottlingException', 'Slow down')],
  ])("when it is the only one, and its handler's read meets %s", async (_name, fault) => {
    const world = await createQueue();
    await world.send({ id: 'p1' });
    world.fault('GetItem', fault);
    await world.runFor(
      2 * HOUR,
      world.lambda((_message, tx) => tx.get({ TableName: 'accounts', Key: { id: 'a' } })),
    );
    expect(world.queued()).toHaveLength(1);
  });

  test('by ten minutes of throttling, which costs at most 30 transactions a message', async () => {
    const world = await createQueue();
    await world.send({ id: 'p1' });
    world.fault('TransactWriteItems', () => new ServiceError('ThrottlingException', 'Slow down'));
    await world.runFor(10 * MINUTE, world.lambda(credit, { maxAttempts: 2 }));
    expect(world.sent('TransactWriteItems').length).toBeGreaterThan(4);
    expect(world.sent('TransactWriteItems').length).toBeLessThanOrEqual(30);
    expect(world.queued()).toHaveLength(1);
  });

  test('when its FIFO destination is down for longer than `maxWait`, and the order holds', async () => {
    const world = await createQueue({ fifo: true });
    const lambda = world.lambda(({ body }, tx) => tx.publish('ordered', body, { groupId: 'g' }), {
      maxWaitSeconds: HOUR,
    });
    await world.sendAll(numbered(8, 1));
    const heal = world.fault('SendMessageBatch', denied);
    for (const _ of numbered(12)) {
      await world.runFor(10 * MINUTE, lambda);
      await world.sweep();
    }
    heal();
    await world.sweep();
    await world.runFor(HOUR, lambda);
    expect(world.bodies(world.orderedUrl)).toEqual(numbered(8, 1));
    expect(world.queued(world.dlqUrl)).toEqual([]);
  });
});

test('30 messages that always throw, among steady good ones, are in the DLQ within 40 minutes, and no good one waits', async () => {
  const world = await createQueue();
  const lambda = world.lambda((message, tx) => (message.body.bad ? down() : credit(message, tx)));
  await world.sendAll(numbered(30).map((body) => ({ ...body, bad: true })));
  await world.poll(lambda);
  for (const body of numbered(80, 100)) {
    await world.send(body);
    await world.poll(lambda);
    expect(await world.balance()).toBe(5 * (body.id - 99));
    await runCoarsely(world, 30, lambda, 30);
  }
  expect(world.failures()).toMatchObject(
    numbered(30).map(() => ({ reason: 'AttemptsExhausted', limit: 'maxAttempts' })),
  );
});

test("a retried message's age is a metric, which SQS stops giving after its third receive", async () => {
  const world = await createQueue();
  await world.send({ id: 'p1' });
  await world.runFor(
    HOUR,
    world.lambda(() => Promise.reject(new RetryLater(10 * MINUTE))),
  );
  expect(world.metrics().at(-1).OldestRetriedSeconds).toBeGreaterThanOrEqual(50 * MINUTE);
});

test('failures beside a commit in their batch are no outage', async () => {
  const world = await createQueue();
  await world.sendAll(numbered(10));
  await world.poll(world.lambda((message, tx) => (message.body.id > 0 ? down() : credit(message, tx))));
  expect(world.logs()).toHaveLength(9);
  expect(outageLines(world)).toEqual([]);
});

test('a healthy batch makes one read and its commit, also after an outage has ended', async () => {
  const world = await createQueue();
  await world.sendAll(numbered(5));
  await world.poll(world.lambda(down));
  await world.runFor(MINUTE, world.lambda());
  await world.sendAll(numbered(10, 10));
  world.requests.length = 0;
  await world.poll();
  expect(world.requests.map(({ operation }) => operation)).toEqual(['BatchGetItem', 'TransactWriteItems']);
});

describe('nothing waits for ever', () => {
  test('after `maxWait` and `maxAttempts` tries, the DLQ has the last error', async () => {
    const world = await createQueue();
    const lambda = world.lambda(down, { maxWaitSeconds: 2 * HOUR });
    await world.sendAll(numbered(5));
    await world.runFor(2 * HOUR - MINUTE, lambda);
    expect(world.failures()).toEqual([]);
    await world.runFor(17 * MINUTE, lambda);
    expect(world.failures()).toMatchObject(
      numbered(5).map(() => ({ limit: 'maxWait', errorMessage: 'the bank is down' })),
    );
  });

  test.each([
    ['maxReceiveCount', { maxReceiveCount: 1 }],
    ['maxReceiveCount', { maxReceiveCount: 3 }],
    ['maxReceiveCount', { maxReceiveCount: 3, fifo: true }],
    ['retention', { queue: { MessageRetentionPeriod: '600' } }],
    ['retention', { queue: { MessageRetentionPeriod: '600' }, fifo: true }],
  ])(
    "the runtime acts before the queue's %s does, with a reason and an id, even without the store (%j)",
    async (limit, queue) => {
      const world = await createQueue(queue);
      const ids = await world.sendAll(numbered(3));
      breakAll(world, DYNAMODB);
      await world.runFor(HOUR, world.lambda());
      expect(world.failures()).toMatchObject(ids.map(() => ({ reason: 'AttemptsExhausted', limit })));
      expect(world.outgoingIds(world.dlqUrl).sort()).toEqual(ids.sort());
    },
  );

  test('a long RetryLater does not outlast a retention that could not be read', async () => {
    const world = await createQueue({ queue: { MessageRetentionPeriod: String(HOUR) } });
    const lambda = world.lambda(() => Promise.reject(new RetryLater(2 * HOUR)));
    await world.send({ id: 'p1' });
    const heal = world.fault('GetQueueAttributes', unavailable);
    await world.poll(lambda);
    heal();
    await world.runFor(2 * HOUR, lambda);
    expect(world.failures()).toMatchObject([{ limit: 'retention' }]);
  });

  test('a commit that hangs on the last receive still leaves a reason', async () => {
    const world = await createQueue({ maxReceiveCount: 1 });
    await world.send({ id: 'p1' });
    world.fault('TransactWriteItems', never);
    await world.poll(world.lambda(), { timeoutSeconds: 6 });
    expect(world.failures()).toMatchObject([{ limit: 'maxReceiveCount', errorName: 'DeadlineReached' }]);
  });

  test('RetryLater(1) does not use up the receives before `maxWait`', async () => {
    const world = await createQueue({ maxReceiveCount: 120 });
    const lambda = world.lambda(() => Promise.reject(new RetryLater(1)), { maxWaitSeconds: HOUR });
    await world.send({ id: 'p1' });
    await world.runFor(HOUR - MINUTE, lambda);
    expect(world.queued()).toHaveLength(1);
    await world.runFor(10 * MINUTE, lambda);
    expect(world.failures()).toMatchObject([{ errorName: 'RetryLater' }]);
  });

  test('a message that the DLQ never takes from us is moved by the policy before it expires', async () => {
    const world = await createQueue({ maxReceiveCount: 40, queue: { MessageRetentionPeriod: String(HOUR) } });
    await world.send('{oops');
    world.fault('SendMessage', denied);
    await world.runFor(HOUR, world.lambda());
    expect(world.queued(world.dlqUrl)).toMatchObject([{ Body: '{oops' }]);
  });
});

test('after RetryLater(259200) the handler does not run for three days, and the log gives the real delays', async () => {
  const world = await createQueue();
  const runs = [];
  const lambda = world.lambda(() => runs.push(Date.now()) === 1 && Promise.reject(new RetryLater(3 * DAY)));
  await world.send({ id: 'p1' });
  await world.runFor(4 * DAY, lambda);
  expect(runs).toHaveLength(2);
  expect((runs[1] - runs[0]) / 1000).toBeGreaterThanOrEqual(3 * DAY);
  expect((runs[1] - runs[0]) / 1000).toBeLessThan(3 * DAY + MINUTE);
  expect(world.logs().map(({ delaySeconds }) => delaySeconds)).toEqual(world.delays());
  expect(world.failures()).toEqual([]);
});
