import { PermanentError, transportId } from 'sqs-once';
import { expect, test } from 'vitest';
import { createWorld, denied } from '../support/world.js';

const refuse = () => Promise.reject(new PermanentError('no'));
const TRACE = 'Root=1-00000000-000000000000000000000001;Sampled=1';

test('a dead letter keeps its body, attributes, group and trace header, and gains its id and failure', async () => {
  const world = await createWorld();
  const body = '\uFEFF{ "id": "é注💶",\r\n "n": 12345678901234567890 }';
  const MessageAttributes = { tenant: { DataType: 'String.label', StringValue: 'Zoë' } };
  const MessageSystemAttributes = { AWSTraceHeader: { DataType: 'String', StringValue: TRACE } };
  const id = await world.send(body, { group: 'fair', MessageAttributes, MessageSystemAttributes });
  const { event } = await world.poll(world.lambda(refuse));

  expect(world.queued(world.dlqUrl)).toMatchObject([
    {
      Body: body,
      Attributes: { MessageGroupId: 'fair', AWSTraceHeader: TRACE },
      MessageAttributes: { ...MessageAttributes, 'once.id': { StringValue: id } },
    },
  ]);
  expect(world.failures()[0]).toMatchObject({
    key: 'é注💶',
    sourceQueue: event.Records[0].eventSourceARN,
    firstSentAt: new Date(Number(event.Records[0].attributes.SentTimestamp)).toISOString(),
    requestId: expect.stringMatching(/./),
  });
});

test('ten attributes are folded, and a consumer sees all ten again', async () => {
  const world = await createWorld();
  const strings = Array.from({ length: 8 }, (_, at) => [`s${at}`, `value ${at}`]);
  const MessageAttributes = {
    ...Object.fromEntries(strings.map(([name, StringValue]) => [name, { DataType: 'String', StringValue }])),
    number: { DataType: 'Number', StringValue: '12345678901234567890.5' },
    bytes: { DataType: 'Binary', BinaryValue: Uint8Array.of(0, 255) },
  };
  const id = await world.send({ id: 'p1' }, { MessageAttributes });
  await world.poll(world.lambda(refuse));

  let seen;
  const reader = world.lambda((message) => (seen = message), {
    deadLetterQueueUrl: world.outUrl,
    decoding: { key: transportId },
  });
  await world.poll(reader, { queueUrl: world.dlqUrl });
  expect(seen.key).toBe(id);
  expect(seen.attributes).toEqual({
    ...Object.fromEntries(strings),
    number: '12345678901234567890.5',
    bytes: Buffer.of(0, 255),
  });
});

test('a message stays queued while the DLQ refuses it', async () => {
  const world = await createWorld();
  const id = await world.send({ id: 'p1' });
  const heal = world.fault('SendMessage', denied);
  expect((await world.poll(world.lambda(refuse))).failed).toEqual([id]);
  expect(world.logs()[0].errorMessage).toMatch(/Not allowed.*PermanentError: no/);

  heal();
  await world.again(world.lambda(refuse));
  expect([world.queued(), world.failures().length]).toEqual([[], 1]);
});

test('an error text that SQS would refuse, of any length, still reaches the DLQ', async () => {
  const world = await createWorld();
  await world.send({ id: 'p1' });
  await world.poll(world.lambda(() => Promise.reject(new PermanentError(`\0\uFFFF\ud800${'💶'.repeat(1e6)}`))));
  expect(world.failures()[0].errorMessage).toMatch(/^\0\uFFFF\ud800💶/);
});

test('a message too large for its reason goes with its id alone', async () => {
  const world = await createWorld();
  const id = await world.send('x'.repeat(1024 * 1024 - 100));
  await world.poll();
  expect([world.outgoingIds(world.dlqUrl), world.logs()[0].reason]).toEqual([[id], 'InvalidMessage']);
});

test('an invalid body of 1 MiB goes alone and at once, as it is, and its FIFO group goes on', async () => {
  const world = await createWorld({ fifo: true });
  const large = 'x'.repeat(1024 * 1024);
  await world.sendAll([large, ...Array.from({ length: 9 }, (_, id) => ({ id }))]);
  expect((await world.poll()).failed).toEqual([]);
  expect(world.queued(world.dlqUrl).map(({ Body }) => Body === large)).toEqual([true]);
  expect(world.logs()).toMatchObject([{ outcome: 'dead-lettered', reason: 'InvalidMessage' }]);
  expect(await world.balance()).toBe(45);
});

test.each([
  [1000, ['once.id', 'once.failure']],
  [100, ['once.id', 'once.firstSentAt']],
  [60, ['once.id']],
  [0, []],
])('in a DLQ that takes 256 KiB, a dead letter with %i bytes to spare has %j', async (room, names) => {
  const world = await createWorld();
  await world.aws.call('sqs', 'SetQueueAttributes', {
    QueueUrl: world.dlqUrl,
    Attributes: { MaximumMessageSize: '262144' },
  });
  await world.send('x'.repeat(262_144 - room));
  const fail = () => Promise.reject(new PermanentError('y'.repeat(2000)));
  await world.poll(world.lambda(fail, { decoding: { format: 'text', key: transportId } }));
  expect(world.queued(world.dlqUrl).map(({ MessageAttributes = {} }) => Object.keys(MessageAttributes))).toEqual([
    names,
  ]);
  expect(world.queued()).toEqual([]);
});

test('a FIFO message that is dead-lettered twice in five minutes arrives twice', async () => {
  const world = await createWorld({ fifo: true });
  const MessageAttributes = { 'once.id': { DataType: 'String', StringValue: 'stable' } };
  for (const _hop of [1, 2]) {
    await world.send({ id: 'p1' }, { MessageAttributes });
    await world.poll(world.lambda(refuse));
  }
  expect(world.outgoingIds(world.dlqUrl)).toEqual(['stable', 'stable']);
});
