import {
  CreateEventBusCommand,
  EventBridgeClient,
  PutRuleCommand,
  PutTargetsCommand,
} from '@aws-sdk/client-eventbridge';
import { CreateTopicCommand, SNSClient, SubscribeCommand } from '@aws-sdk/client-sns';
import { GetQueueAttributesCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import middy from '@middy/core';
import {
  checkBackHandler,
  createProducer,
  eachMessage,
  PermanentError,
  RetryLater,
  transactionalSqs,
  transportId,
} from 'sqs-once';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { pollOnce, queueArnOf, receiveAll } from '../../support/polling.js';
import { createResources } from '../../support/resources.js';
import { credit, lambdaContext } from '../../support/world.js';
import { startMoto } from './server.js';

let moto;
let resources;
let shared;

beforeAll(async () => {
  vi.stubEnv('ONCE_METRICS', 'false');
  moto = await startMoto();
  // One socket: moto is not atomic under concurrent requests.
  const config = { ...moto.clientConfig, requestHandler: { httpAgent: { maxSockets: 1 } } };
  resources = await createResources(config);
  const clients = { sns: new SNSClient(config), eventBridge: new EventBridgeClient(config) };
  shared = {
    tableName: 'store',
    dynamodb: resources.dynamodb,
    sqs: resources.sqs,
    ...clients,
    logger: { warn() {}, error() {} },
  };
});
afterAll(() => moto?.stop());

const receive = (url) => receiveAll(resources.sqs, url);
const balance = async (id) => (await resources.account(id))?.balance;

/** A queue with a DLQ, and the means to poll it. */
async function consumerOn(name) {
  const { sqs, createQueue } = resources;
  const [QueueUrl, deadLetterQueueUrl] = [await createQueue(name), await createQueue(`dlq-${name}`)];
  const arn = await queueArnOf(sqs, QueueUrl);
  return {
    arn,
    queueUrl: QueueUrl,
    async send(...bodies) {
      for (const body of bodies) {
        const fifo = name.endsWith('.fifo') && {
          MessageGroupId: body.id[0],
          MessageDeduplicationId: crypto.randomUUID(),
        };
        await sqs.send(
          new SendMessageCommand({
            QueueUrl,
            MessageBody: typeof body === 'string' ? body : JSON.stringify(body),
            ...fifo,
          }),
        );
      }
    },
    poll(handler, decoding = {}, options = {}) {
      const lambda = middy()
        .use(transactionalSqs({ ...shared, consumer: name, deadLetterQueueUrl, partialResponses: true, ...options }))
        .handler(eachMessage({ key: ({ body }) => body.id, ...decoding }, handler));
      return pollOnce(sqs, QueueUrl, lambda);
    },
    reasons: async () =>
      (await receive(deadLetterQueueUrl))
        .map((letter) => JSON.parse(letter.MessageAttributes['once.failure'].StringValue).reason)
        .sort(),
  };
}

test('commits, duplicates, dead letters and retries', async () => {
  const queue = await consumerOn('main');
  const handler = (message, tx) => {
    if (message.key === 'permanent') throw new PermanentError('no');
    if (message.key === 'later' && message.attempt === 1) throw new RetryLater(0);
    credit(message, tx);
  };
  await queue.send({ id: 'p1' }, { id: 'p1' }, { id: 'p2' }, '{oops', { id: 'permanent' }, { id: 'later' });
  expect([await queue.poll(handler), await balance('a')]).toEqual([{ received: 6, failed: 1 }, 10]);
  await queue.send({ id: 'p1' }, { id: 'p2', amount: 500 });
  expect([await queue.poll(handler), await balance('a')]).toEqual([{ received: 3, failed: 0 }, 15]);
  expect(await queue.reasons()).toEqual(['InvalidMessage', 'KeyReused', 'PermanentError']);
});

test('without partial responses, finished messages are deleted and the rest come again', async () => {
  const queue = await consumerOn('throwing');
  await queue.send({ id: 'good' }, { id: 'later' });
  const handler = ({ key }) => key === 'later' && Promise.reject(new RetryLater(0));
  await expect(queue.poll(handler, {}, { partialResponses: false })).rejects.toThrow('1 of 2');
  const input = { QueueUrl: queue.queueUrl, AttributeNames: ['All'] };
  expect((await resources.sqs.send(new GetQueueAttributesCommand(input))).Attributes).toMatchObject({
    ApproximateNumberOfMessages: '1',
    ApproximateNumberOfMessagesNotVisible: '0',
  });
});

test("the transaction's own conditions tell a duplicate, a false condition and a stale read apart", async () => {
  const queue = await consumerOn('conditions');
  const TableName = 'accounts';
  const rival = createProducer({ ...shared, name: 'rival' });
  await resources.put({ id: 'read', balance: 1, tags: new Set(['x']), nested: { list: [1] } });
  await queue.send({ id: 'raced' }, { id: 'false' }, { id: 'stale' });
  const { failed } = await queue.poll(async ({ key }, tx) => {
    if (key === 'false') {
      tx.check(
        { TableName, Key: { id: 'none' }, ConditionExpression: 'attribute_exists(id)' },
        { onConditionFailed: 'dead-letter' },
      );
    } else if (key === 'raced') {
      await queue.send({ id: 'raced' });
      await queue.poll((_message, rivalTx) => credit({ body: { account: 'raced' } }, rivalTx));
      credit({ body: { account: 'raced' } }, tx);
    } else {
      const account = await tx.get({ TableName, Key: { id: 'read' } });
      await rival.transaction('once', (rivalTx) => credit({ body: { account: 'read' } }, rivalTx));
      tx.put({ TableName, Item: { ...account, balance: account.balance * 2 } });
    }
  });
  expect([failed, await balance('raced'), await balance('read'), await queue.reasons()]).toEqual([
    0,
    5,
    12,
    ['ConditionFailed'],
  ]);
});

test('FIFO holds back a group, and counts attempts in the store', async () => {
  const queue = await consumerOn('ordered.fifo');
  const ran = [];
  const handler = ({ key, attempt }) =>
    ran.push(`${key}#${attempt}`) && key === 'A1' && Promise.reject(new Error('no'));
  await queue.send({ id: 'A1' }, { id: 'A2' }, { id: 'B1' });
  // When a group's timeouts run out, moto delivers its last message first. It keeps the order for a timeout of 0.
  const sqs = {
    config: resources.sqs.config,
    send(command, options) {
      for (const entry of command.input.Entries ?? []) entry.VisibilityTimeout &&= 0;
      return resources.sqs.send(command, options);
    },
  };
  for (const _receive of [1, 2]) await queue.poll(handler, {}, { maxAttempts: 2, sqs });
  expect(ran).toEqual(['A1#1', 'B1#1', 'A1#2', 'A2#1']);
  expect(await queue.reasons()).toEqual(['AttemptsExhausted']);
});

const subscribe = (RawMessageDelivery) => async (queue) => {
  const { TopicArn } = await shared.sns.send(new CreateTopicCommand({ Name: `raw-${RawMessageDelivery}` }));
  await shared.sns.send(
    new SubscribeCommand({ TopicArn, Protocol: 'sqs', Endpoint: queue.arn, Attributes: { RawMessageDelivery } }),
  );
  return { topicArn: TopicArn };
};
const route = async (queue) => {
  const { eventBridge } = shared;
  await eventBridge.send(new CreateEventBusCommand({ Name: 'bus' }));
  await eventBridge.send(new PutRuleCommand({ Name: 'all', EventBusName: 'bus', EventPattern: '{"source":["shop"]}' }));
  await eventBridge.send(
    new PutTargetsCommand({ Rule: 'all', EventBusName: 'bus', Targets: [{ Id: 'queue', Arn: queue.arn }] }),
  );
  return { eventBusName: 'bus', source: 'shop', detailType: 'Paid' };
};

test.each([
  ['sqs', undefined, undefined],
  ['sqs.fifo', undefined, undefined],
  ['sns', 'sns', subscribe('false')],
  ['sns-raw', undefined, subscribe('true')],
  ['eventbridge', 'eventbridge', route],
])('an outgoing message arrives through %s under its stable id', async (name, envelope, connect) => {
  const queue = await consumerOn(name);
  const next = (await connect?.(queue)) ?? { queueUrl: queue.queueUrl };
  const options = name.endsWith('.fifo') ? { groupId: 'g' } : {};
  await createProducer({ ...shared, name, destinations: { next } }).transaction('o1', (tx) =>
    tx.publish('next', { n: 'é💶' }, options),
  );

  const handler = vi.fn();
  await queue.poll(handler, { key: transportId, envelope });
  expect(handler.mock.calls.map(([{ key, body }]) => [key, body])).toEqual([
    [expect.stringMatching(/^[\w-]{43}$/), { n: 'é💶' }],
  ]);
  const records = await resources.scan('store');
  expect(records.map(({ pk }) => pk)).toContain(`producer#${name}#o1`);
  expect(records.filter(({ outbox }) => outbox)).toEqual([]);
});

test('a check finds an undecided half message through the index, and sends it', async () => {
  const queue = await consumerOn('half');
  const options = {
    ...shared,
    name: 'half',
    destinations: { next: { queueUrl: queue.queueUrl } },
    checkAfterSeconds: 1,
    callbackTimeoutSeconds: 1,
  };
  await createProducer(options).sendInTransaction(
    { id: 'o1', destination: 'next', body: 'hello' },
    { execute: () => 'unknown' },
  );
  const checker = checkBackHandler({ ...options, listener: { check: () => 'commit' } });
  await expect
    .poll(async () => (await checker({}, lambdaContext())).checked, { timeout: 60_000, interval: 1000 })
    .toBe(1);
  expect((await receive(queue.queueUrl)).map(({ Body }) => Body)).toEqual(['hello']);
});
