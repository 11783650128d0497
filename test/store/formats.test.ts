import { readFileSync } from 'node:fs';
import { checkBackHandler, createProducer, PermanentError } from 'sqs-once';
import { expect, test, vi } from 'vitest';
import { createWorld, credit, denied, lambdaContext } from '../support/world.js';

// What format version 1 looks like in users' tables and queues. Never edit the file: a new format gets a new one.
const VERSION_1 = JSON.parse(readFileSync(new URL('version-1.json', import.meta.url), 'utf8'));
const NOW = Date.UTC(2026, 0, 1);
const PAYLOAD = { id: 'p1', amount: 5, note: 'é💶', nested: { b: [1, null], a: true } };
const destinations = {
  queue: { queueUrl: 'http://127.0.0.1/000000000000/ordered.fifo' },
  topic: { topicArn: 'arn:aws:sns:us-east-1:000000000000:topic' },
  bus: { eventBusName: 'default', source: 'shop', detailType: 'Paid' },
};
const LONG_KEY = 'k'.repeat(300);

const publishEverywhere = (tx) => {
  tx.publish('queue', PAYLOAD, { groupId: 'g', attributes: { s: 'x', n: 1, b: Uint8Array.of(1) } });
  tx.publish('topic', 'text');
  tx.publish('bus', PAYLOAD);
};

test('what is written is format version 1', async () => {
  const world = await createWorld({ fifo: true });
  Date.now = () => NOW;
  const producer = createProducer({ ...world.shared, name: 'checkout', destinations });
  for (const decision of ['unknown', 'rollback', 'commit']) {
    const message = { id: decision, destination: 'queue', groupId: 'g', body: PAYLOAD };
    await producer.sendInTransaction(message, { execute: () => decision });
  }
  for (const operation of ['SendMessageBatch', 'PublishBatch', 'PutEvents']) world.fault(operation, denied);
  const heal = world.fault('UpdateItem', denied);
  await producer.transaction('o1', publishEverywhere);
  heal();

  const MessageAttributes = Object.fromEntries(
    [...'abcdefghi'].map((name) => [name, { DataType: 'String', StringValue: name }]),
  );
  await world.sendAll([PAYLOAD, { id: LONG_KEY }]);
  await world.send({ id: 'dead' }, { MessageAttributes });
  await world.send({ id: 'retried' });
  const errors = { dead: new PermanentError('no'), retried: new Error('later') };
  await world.poll(world.lambda(({ key }) => errors[key] && Promise.reject(errors[key])));

  const { Items } = await world.aws.call('dynamodb', 'Scan', { TableName: 'store' });
  const written = {
    items: Items.sort((a, b) => (a.pk.S < b.pk.S ? -1 : 1)),
    deadLetter: world.queued(world.dlqUrl).map(({ Body, MessageAttributes }) => ({ Body, MessageAttributes }))[0],
  };
  const withoutRandomIds = JSON.stringify(written).replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, 'random-id');
  expect(JSON.parse(withoutRandomIds)).toEqual(VERSION_1);
});

test('what version 1 stored is still honoured', async () => {
  const world = await createWorld();
  Date.now = () => NOW + 3_600_000;
  await world.aws.call('sns', 'CreateTopic', { Name: 'topic' });
  for (const Item of VERSION_1.items) await world.aws.call('dynamodb', 'PutItem', { TableName: 'store', Item });

  const handler = vi.fn(credit);
  await world.sendAll([PAYLOAD, { id: LONG_KEY }]);
  await world.poll(world.lambda(handler));
  expect([handler.mock.calls, world.queued(), world.failures()]).toEqual([[], [], []]);

  const check = vi.fn(() => 'commit');
  await checkBackHandler({ ...world.shared, name: 'checkout', listener: { check } })({}, lambdaContext());
  expect(check.mock.calls).toMatchObject([[{ id: 'unknown', body: PAYLOAD }]]);
  expect(await world.sweep()).toMatchObject({ sent: 1, failed: 0 });
  expect(world.bodies(world.orderedUrl)).toEqual([PAYLOAD, PAYLOAD]);
});
