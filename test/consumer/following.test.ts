import { Writable } from 'node:stream';
import { Logger } from '@aws-lambda-powertools/logger';
import pino from 'pino';
import { createProducer, PermanentError, transportId } from 'sqs-once';
import { describe, expect, test, vi } from 'vitest';
import { itemBytes } from '../../lib/store/item-size.js';
import { eventBridgeEnvelope, snsEnvelope } from '../support/envelopes.js';
import { createWorld, credit } from '../support/world.js';

const TRACEPARENT = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
const text = (StringValue) => ({ DataType: 'String', StringValue });
const withAttributes = (values) => ({
  MessageAttributes: Object.fromEntries(Object.entries(values).map(([name, value]) => [name, text(value)])),
});
const valuesOf = ({ MessageAttributes }) =>
  Object.fromEntries(Object.entries(MessageAttributes).map(([name, { StringValue }]) => [name, StringValue]));
const publish = (_message, tx) => tx.publish('out', { n: 1 });

test('a failure has its stack and its causes in the log and in the dead letter', async () => {
  const world = await createWorld();
  await world.send({ id: 'p1' });
  function askTheBank() {
    throw new PermanentError('no', { cause: new TypeError('fetch failed') });
  }
  await world.poll(world.lambda(askTheBank));
  for (const { stack } of [world.logs()[0], world.failures()[0]]) {
    expect(stack).toMatch(
      /^PermanentError: no\n +at askTheBank .*following\.test\.ts:\d+.*\nCaused by: TypeError: fetch failed/s,
    );
  }
});

describe.each([
  ['the default logger', (world) => [undefined, world.logs]],
  [
    'pino',
    () => {
      const lines = [];
      return [
        pino(new Writable({ write: (chunk, _encoding, done) => done(void lines.push(JSON.parse(chunk))) })),
        () => lines,
      ];
    },
  ],
  [
    "Powertools' logger",
    (world) => {
      vi.spyOn(process.stderr, 'write').mockImplementation((line) => process.stdout.write(line));
      return [new Logger({ persistentKeys: { team: 'payments' } }), world.logs];
    },
  ],
])('with %s', (_name, createLogger) => {
  test("each line has its own message's ids, and nothing that a neighbour appended", async () => {
    const world = await createWorld();
    const [logger, lines] = createLogger(world);
    await world.send({ id: 'p1' }, withAttributes({ correlationId: 'c1', traceparent: TRACEPARENT }));
    await world.send({ id: 'p2' }, withAttributes({ 'X-Correlation-ID': 'c2' }));
    const handler = async ({ key, logger: own }) => {
      logger?.appendKeys?.({ customer: key });
      await new Promise(setImmediate);
      own.child({ step: 1 }).info('paying', { cents: 5n });
      own.debug('unseen');
      if (key === 'p1') throw new PermanentError('no');
    };
    await world.poll(world.lambda(handler, { logger }));

    expect(lines()).toMatchObject([
      { message: 'paying', key: 'p1', attempt: 1, correlationId: 'c1', traceId: 'a'.repeat(32), step: 1 },
      { message: 'paying', key: 'p2', correlationId: 'c2' },
      { message: 'Message dead-lettered', reason: 'PermanentError', key: 'p1', correlationId: 'c1' },
    ]);
    expect(lines().map(({ customer }) => customer)).toEqual([undefined, undefined, undefined]);
  });
});

test('`logEveryMessage` logs commits and duplicates too', async () => {
  const world = await createWorld();
  await world.sendAll([{ id: 'p1' }, { id: 'p1' }]);
  await world.poll(world.lambda(credit, { logEveryMessage: true }));
  expect(world.logs()).toMatchObject(
    ['committed', 'duplicate'].map((outcome) => ({ level: 'INFO', outcome, key: 'p1' })),
  );
});

describe('`propagate`', () => {
  const context = { traceparent: TRACEPARENT, tracestate: 'a=1', correlationId: 'c"é$&' };
  const snsAttributes = Object.fromEntries(
    Object.entries(context).map(([name, Value]) => [name, { Type: 'String', Value }]),
  );

  test.each([
    ['attributes', { id: 'p1' }, withAttributes({ ...context, tenant: 'a' }), undefined],
    ['an SNS envelope', snsEnvelope({ id: 'p1' }, { MessageAttributes: snsAttributes }), {}, 'sns'],
    ['an EventBridge detail', eventBridgeEnvelope({ id: 'p1', ...context }), {}, 'eventbridge'],
  ])(
    'passes the trace and correlation ids from %s to a queue, a topic and a bus',
    async (_name, body, more, envelope) => {
      const world = await createWorld();
      const { TopicArn: topicArn } = await world.aws.call('sns', 'CreateTopic', { Name: 'topic' });
      const destinations = {
        ...world.shared.destinations,
        topic: { topicArn },
        bus: { eventBusName: 'default', source: 'shop', detailType: 'Paid' },
      };
      await world.send(body, more);
      await world.poll(
        world.lambda((_message, tx) => ['out', 'topic', 'bus'].map((to) => tx.publish(to, { n: 1 })), {
          destinations,
          decoding: { envelope },
        }),
      );

      const ours = { 'once.id': expect.any(String), onceFrom: 'consumer#payments#p1' };
      expect(world.queued(world.outUrl).map(valuesOf)).toEqual([{ ...context, ...ours }]);
      expect(world.sent('PublishBatch')[0].PublishBatchRequestEntries.map(valuesOf)).toEqual([{ ...context, ...ours }]);
      expect(JSON.parse(world.sent('PutEvents')[0].Entries[0].Detail)).toEqual({
        n: 1,
        ...context,
        onceId: expect.any(String),
      });
    },
  );

  test("takes other names, and yields to the handler's own attributes", async () => {
    const world = await createWorld();
    await world.send({ id: 'p1' }, withAttributes({ ...context, tenant: 'a' }));
    const handler = (_message, tx) => tx.publish('out', 1, { attributes: { correlationid: 'own' } });
    await world.poll(world.lambda(handler, { propagate: ['tenant', 'correlationId'] }));
    const { 'once.id': _id, onceFrom: _from, ...values } = valuesOf(world.queued(world.outUrl)[0]);
    expect(values).toEqual({ tenant: 'a', correlationid: 'own' });
  });

  test.each([
    ['attributes', 'x', [...'abcdefgh'], ['traceparent']],
    ['bytes', 'x'.repeat(950), [], []],
  ])('passes only what has room among the %s', async (_name, body, names, passed) => {
    const world = await createWorld();
    await world.send({ id: 'p1' }, withAttributes(context));
    const attributes = Object.fromEntries(names.map((name) => [name, name]));
    const destinations = { out: { queueUrl: world.outUrl, maxBytes: 1024 } };
    await world.poll(world.lambda((_message, tx) => tx.publish('out', body, { attributes }), { destinations }));
    expect(world.queued(world.outUrl).map((message) => Object.keys(valuesOf(message)))).toEqual([
      [...names, ...passed, 'once.id'],
    ]);
  });

  test('passes on what a producer is given, with a half message too', async () => {
    const world = await createWorld();
    const producer = createProducer({ ...world.shared, name: 'checkout' });
    const propagate = { ...context, missing: undefined };
    await producer.transaction('o1', (tx) => tx.publish('out', 1), { propagate });
    await producer.sendInTransaction({ id: 'h1', destination: 'out', body: 2, propagate }, { execute: () => 'commit' });
    expect(world.queued(world.outUrl).map(valuesOf)).toMatchObject([context, context]);
  });
});

test("each message's X-Ray trace passes through the outbox, with the loop count of the invocation that sends", async () => {
  const world = await createWorld();
  const header = (digit) => `Root=1-00000000-${digit.repeat(24)};Parent=${digit.repeat(16)};Sampled=1`;
  for (const id of ['1', '2'])
    await world.send(
      { id },
      { MessageSystemAttributes: { AWSTraceHeader: text(`${header(id)};Lineage=1:aaaaaaaa:1`) } },
    );
  vi.stubEnv('_X_AMZN_TRACE_ID', `${header('9')};Lineage=2:aaaaaaaa:2`);
  world.fault('SendMessageBatch', (input, next) =>
    input.Entries.length > 1
      ? next({ ...input, Entries: input.Entries.filter(({ MessageBody }) => MessageBody === '1') })
      : next(),
  );
  await world.poll(world.lambda(({ key }, tx) => tx.publish('out', key)));
  vi.stubEnv('_X_AMZN_TRACE_ID', undefined);
  world.skip(60);
  await world.sweep();
  expect(world.queued(world.outUrl).map(({ Attributes }) => Attributes.AWSTraceHeader)).toEqual([
    `${header('1')};Lineage=2:aaaaaaaa:2`,
    header('2'),
  ]);
});

describe('a record', () => {
  test('names the message that caused it, and what it published', async () => {
    const world = await createWorld();
    const messageId = await world.send({ id: 'p1' });
    await world.poll(world.lambda(publish));
    const [id] = world.outgoingIds();
    const seen = vi.fn();
    await world.poll(world.lambda(seen, { consumer: 'receipts', decoding: { key: transportId } }), {
      queueUrl: world.outUrl,
    });
    const records = (await world.records()).sort((a, b) => a.pk.localeCompare(b.pk));
    expect(records).toMatchObject([
      {
        origin: { messageId, attempt: 1, requestId: expect.any(String) },
        published: { count: 1, first: [['out', id]] },
      },
      { origin: { id, from: 'consumer#payments#p1' } },
    ]);
    expect(seen.mock.calls[0][0].attributes).toEqual({});
  });

  test.each([0, 30])(
    'with a key of 100 bytes fits one write unit, whatever its message carries, after %i sends',
    async (count) => {
      const world = await createWorld();
      const edit = JSON.stringify({ at: new Date().toISOString(), by: 'arn:'.padEnd(200, 'x'), of: [] });
      const attributes = withAttributes({
        'once.id': 'i'.repeat(128),
        onceFrom: 'f'.repeat(300),
        'once.edit': edit,
        tenant: 'a',
      });
      await world.send(snsEnvelope('{"n":12345678901234567890}'), attributes);
      const decoding = { envelope: 'sns', key: () => 'k'.repeat(100), fingerprint: () => 1 };
      await world.poll(
        world.lambda((message, tx) => Array.from({ length: count }, () => publish(message, tx)), {
          consumer: 'c'.repeat(64),
          decoding,
        }),
      );
      const { Items } = await world.aws.call('dynamodb', 'Scan', { TableName: 'store' });
      expect(Items.map((item) => item.origin.M.editedAt)).toEqual([{ S: expect.any(String) }]);
      expect(itemBytes(Items[0])).toBeLessThanOrEqual(1024);
    },
  );
});
