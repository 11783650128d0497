import { transportId } from 'sqs-once';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { eventBridgeEnvelope, s3Notification, snsEnvelope } from '../support/envelopes.js';
import { consume, createWorld, credit } from '../support/world.js';

describe('a bad message is a dead letter that names the cause, and its neighbours commit', () => {
  test.each([
    ['not JSON', '{oops', /not valid JSON/],
    ['no key', '{"amount":1}', /no usable key: .*body\.id.* gave undefined/],
    ['an empty key', '{"id":""}', /gave an empty string/],
    ['a fraction for a key', '{"id":1.5}', /a fraction/],
    ['an object for a key', '{"id":{}}', /of type object/],
    ['null', 'null', /no usable key: .* threw/],
    ['nested 100,000 deep', `{"id":"x","n":${'['.repeat(1e5)}${']'.repeat(1e5)}}`, /nested more than 256/],
  ])('%s', async (_name, body, cause) => {
    const world = await createWorld();
    await world.sendAll([{ id: 'p1' }, body, { id: 'p2' }]);
    expect((await world.poll(world.lambda(credit))).failed).toEqual([]);
    expect(world.failures()).toMatchObject([{ reason: 'InvalidMessage', errorMessage: expect.stringMatching(cause) }]);
    expect([world.queued(world.dlqUrl)[0].Body, await world.balance()]).toEqual([body, 10]);
  });
});

test('two bodies without the key are two dead letters', async () => {
  const { world } = await consume([{ amount: 1 }, { amount: 2 }]);
  expect(world.failures().map(({ reason }) => reason)).toEqual(['InvalidMessage', 'InvalidMessage']);
});

test.each([
  ['Zod', z.object({ id: z.string(), cents: z.string().transform(Number) })],
  ['Valibot', v.object({ id: v.string(), cents: v.pipe(v.string(), v.transform(Number)) })],
  ['async Zod', z.object({ id: z.string().refine(async () => true), cents: z.string().transform(Number) })],
])('a %s schema gives the handler its output, and names the field that it refuses', async (_name, schema) => {
  const { world, bodies } = await consume([{ id: 'p1', cents: '5' }, { id: 'p2' }], { schema });
  expect(bodies).toEqual([{ id: 'p1', cents: 5 }]);
  expect(world.failures()[0].errorMessage).toContain('does not fit the schema at cents.');
});

test('a body saved on Windows, in any script, is the clean body', async () => {
  const { bodies } = await consume(['\uFEFF{\r\n"id": "é注💶"\r\n}\r\n']);
  expect(bodies).toEqual([{ id: 'é注💶' }]);
});

test('a text body is exactly that string', async () => {
  const { bodies } = await consume(['a,b\n1,2', '\uFEFF{"a":1}\r\n'], { format: 'text', key: transportId });
  expect(bodies).toEqual(['a,b\n1,2', '\uFEFF{"a":1}\r\n']);
});

describe('an envelope', () => {
  test.each([
    ['an SNS envelope', snsEnvelope({ id: 'p1' })],
    ['an EventBridge envelope', eventBridgeEnvelope({ id: 'p1' })],
    ['an S3 notification', s3Notification('a')],
  ])('that was not expected is named: %s', async (name, body) => {
    const { world } = await consume([body], { schema: z.object({ cents: z.number() }) });
    expect(world.failures()[0].errorMessage).toContain(`It looks like ${name}`);
  });

  test('that is missing is named', async () => {
    const { world } = await consume([{ id: 'p1' }], { envelope: 'sns' });
    expect(world.failures()[0].errorMessage).toMatch(/not an SNS envelope.*raw message delivery/);
  });

  test('from SNS, under two SQS ids, makes one commit, and gives its attributes', async () => {
    const notification = snsEnvelope({ n: 1 }, { MessageAttributes: { tenant: { Type: 'String', Value: 't1' } } });
    const copies = [notification, { ...notification, Timestamp: 'later' }];
    const { world, messages } = await consume(copies, { envelope: 'sns', key: transportId });
    expect(messages).toMatchObject([{ key: 'notification-1', body: { n: 1 }, attributes: { tenant: 't1' } }]);
    expect(world.failures()).toEqual([]);
  });

  test('from EventBridge gives its detail, keyed by our id where there is one', async () => {
    const events = [
      eventBridgeEnvelope({ n: 1 }),
      eventBridgeEnvelope({ n: 2, onceId: 'ours' }, 'event-2'),
      snsEnvelope(eventBridgeEnvelope({ n: 2, onceId: 'ours' }, 'event-3')),
    ];
    const { world, messages } = await consume(events, { envelope: 'eventbridge', key: transportId });
    expect(messages.map(({ key, body }) => [key, body])).toEqual([
      ['event-1', { n: 1 }],
      ['ours', { n: 2 }],
    ]);
    expect(world.failures()).toEqual([]);
  });

  test('from EventBridge with the same key and detail but another type is no duplicate', async () => {
    const paid = eventBridgeEnvelope({ id: 'o1' });
    const { world } = await consume([paid, { ...paid, 'detail-type': 'Refunded' }], { envelope: 'eventbridge' });
    expect(world.failures()).toMatchObject([{ reason: 'KeyReused' }]);
  });

  test('from S3 gives its record with the key decoded, once an event, through SNS too', async () => {
    const upload = s3Notification('caf%C3%A9+menu%2B1.pdf');
    const events = [upload, snsEnvelope(upload), s3Notification('caf%C3%A9+menu%2B1.pdf', '0B')];
    const { world, bodies } = await consume(events, { envelope: 's3', key: transportId });
    expect(bodies.map(({ s3 }) => s3.object)).toEqual(
      ['0A', '0B'].map((sequencer) => ({ key: 'café menu+1.pdf', sequencer })),
    );
    expect(world.failures()).toEqual([]);
  });

  test('from S3 with two records is refused whole', async () => {
    const Records = [...s3Notification('a').Records, ...s3Notification('b').Records];
    const { world, bodies } = await consume([{ Records }], { envelope: 's3', key: transportId });
    expect([bodies, world.failures()[0].errorMessage]).toEqual([[], expect.stringContaining('2 records')]);
  });

  test("S3's test event is acknowledged with no handler call", async () => {
    const testEvent = { Service: 'Amazon S3', Event: 's3:TestEvent', Bucket: 'uploads' };
    const { world, bodies } = await consume([testEvent, snsEnvelope(testEvent)], { envelope: 's3', key: transportId });
    expect([bodies, world.failures()]).toEqual([[], []]);
  });
});

describe("a service's own test message is ignored", () => {
  const s3 = JSON.stringify({ Service: 'Amazon S3', Event: 's3:TestEvent', Bucket: 'uploads' });
  const ses = 'Successfully validated SNS topic for Amazon SES event publishing.';
  const sesSubscription = JSON.stringify({ notificationType: 'AmazonSnsSubscriptionSucceeded', message: 'You have…' });
  const autoScaling = JSON.stringify({ Event: 'autoscaling:TEST_NOTIFICATION' });
  const tests = [s3, ses, sesSubscription, autoScaling];

  test.each([
    ['in an SNS envelope', tests.map((text) => snsEnvelope(text)), { envelope: 'sns' }],
    ['under raw delivery', tests, {}],
    ['as text', tests, { format: 'text' }],
  ])('%s', async (_name, sent, decoding) => {
    const { world, bodies } = await consume(sent, { key: transportId, ...decoding });
    expect(bodies).toEqual([]);
    expect(world.failures()).toEqual([]);
    expect(world.metrics()[0].Ignored).toBe(4);
  });

  test('but not a message that quotes one', async () => {
    const { bodies } = await consume([{ id: 'p1', note: `${s3} ${ses}` }]);
    expect(bodies).toHaveLength(1);
  });
});

test('the handler sees the fields of its envelope', async () => {
  const time = '2026-01-01T00:00:00Z';
  const sns = await consume([snsEnvelope({ id: 'p1' }, { Subject: 'Paid', Timestamp: time })], { envelope: 'sns' });
  expect(sns.messages[0].envelope).toEqual({
    id: 'notification-1',
    time,
    subject: 'Paid',
    topicArn: snsEnvelope('').TopicArn,
  });
  const bus = await consume([{ ...eventBridgeEnvelope({ id: 'p1' }), time }], { envelope: 'eventbridge' });
  expect(bus.messages[0].envelope).toEqual({ id: 'event-1', time, source: 'shop', detailType: 'Paid' });
});

describe('a schema', () => {
  test('that rejects for one of three messages runs once for each, and fails that one alone', async () => {
    const world = await createWorld();
    const runs = [];
    const schema = z.object({ id: z.string() }).transform(async (body) => {
      runs.push(body.id);
      if (body.id === 'p2') throw new Error('no such customer');
      return body;
    });
    const ids = await world.sendAll([{ id: 'p1' }, { id: 'p2' }, { id: 'p3' }]);
    expect((await world.poll(world.lambda(credit, { decoding: { schema } }))).failed).toEqual([ids[1]]);
    expect(runs).toEqual(['p1', 'p2', 'p3']);
    expect(await world.balance()).toBe(10);
  });

  const throwing = (value) => {
    throw new Error(`bad address ${value}`);
  };
  test.each([
    [
      'throws with a value',
      z.object({ id: z.string(), to: z.string().transform(throwing) }),
      { to: 'ann@example.com' },
    ],
    ['refuses the key of a map', z.record(z.string(), z.string()), { 'ann@example.com': 1 }],
    ['refuses an unknown field', v.strictObject({ id: v.string() }), { 'ann@example.com': 1 }],
  ])('that %s puts it in the dead letter and not in the log', async (_name, schema, more) => {
    const world = await createWorld();
    await world.send({ id: 'p1', ...more });
    await world.poll(world.lambda(credit, { decoding: { schema }, maxAttempts: 1 }));
    expect(world.failures()[0].errorMessage).toContain('ann@example.com');
    expect(world.logs()).toMatchObject([{ outcome: 'dead-lettered' }]);
    expect(world.stdout.join()).not.toContain('ann@');
  });
});
