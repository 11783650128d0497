import { QueueDoesNotExist } from '@aws-sdk/client-sqs';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { createLocalServices } from '../../../lib/tools/local/index.js';
import { arnOf, aws, bodies, createQueue, failure, nextArrival, receive, sqs } from './setup.js';

const text = (StringValue, DataType = 'String') => ({ DataType, StringValue });
const send = (QueueUrl, MessageBody, more = {}) => sqs.sendMessage({ QueueUrl, MessageBody, ...more });
const remove = (QueueUrl, { ReceiptHandle }) => sqs.deleteMessage({ QueueUrl, ReceiptHandle });
const hide = (QueueUrl, { ReceiptHandle }, VisibilityTimeout) =>
  sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout });
const redriveTo = (name, maxReceiveCount) => ({
  RedrivePolicy: JSON.stringify({ deadLetterTargetArn: arnOf(name), maxReceiveCount }),
});
async function sendToGroups(url, ...names) {
  for (const name of names) await send(url, name, { MessageGroupId: name[0] });
}

describe('sending', () => {
  test('keeps body, attributes and trace header, and returns what is asked for', async () => {
    const url = await createQueue('plain');
    const MessageAttributes = {
      'a.text': text('é'),
      number: text('01.50', 'Number.price'),
      bytes: { DataType: 'Binary', BinaryValue: new Uint8Array([0, 255]) },
    };
    await send(url, '字😀\r\n', { MessageAttributes, MessageSystemAttributes: { AWSTraceHeader: text('Root=1') } });

    const [some] = await receive(url, {
      VisibilityTimeout: 0,
      MessageAttributeNames: ['a.*'],
      MessageSystemAttributeNames: [],
    });
    expect([Object.keys(some.MessageAttributes), some.Attributes]).toEqual([['a.text'], undefined]);
    expect(await receive(url)).toMatchObject([
      {
        Body: '字😀\r\n',
        MessageAttributes: { ...MessageAttributes, number: text('1.5', 'Number.price') },
        Attributes: { AWSTraceHeader: 'Root=1', ApproximateReceiveCount: '2' },
      },
    ]);
  });

  test('digests attributes as SQS does', async () => {
    const MessageAttributes = { timestamp: text('1493147359900', 'Number') };
    const sent = await send(await createQueue('plain'), 'x', { MessageAttributes });
    expect(sent.MD5OfMessageAttributes).toBe('235c5c510d26fb653d073faed50ae77c');
  });

  const attributes = (count) =>
    Object.fromEntries(Array.from({ length: count }, (_, index) => [`a${index}`, text('x')]));
  test.each([
    ['an empty body', { MessageBody: '' }, 'MissingParameter'],
    ['a control character', { MessageBody: '\u0001' }, 'InvalidMessageContents'],
    ['half a surrogate pair', { MessageBody: '\ud83d' }, 'InvalidMessageContents'],
    ['U+FFFF in an attribute', { MessageAttributes: { a: text('\uffff') } }, 'InvalidMessageContents'],
    [
      '1 MiB plus an attribute',
      { MessageBody: 'é'.repeat(524_288), MessageAttributes: attributes(1) },
      'InvalidParameterValue',
    ],
    ['eleven attributes', { MessageAttributes: attributes(11) }, 'InvalidParameterValue'],
    ['a reserved name', { MessageAttributes: { 'aWs.x': text('x') } }, 'InvalidParameterValue'],
    ['a doubled dot', { MessageAttributes: { 'a..b': text('x') } }, 'InvalidParameterValue'],
    ['an empty value', { MessageAttributes: { a: text('') } }, 'InvalidParameterValue'],
    ['a Number that is none', { MessageAttributes: { a: text('x', 'Number') } }, 'InvalidParameterValue'],
    ['a delay of 901 s', { DelaySeconds: 901 }, 'InvalidParameterValue'],
    ['a space in a group id', { MessageGroupId: 'a b' }, 'InvalidParameterValue'],
  ])('refuses %s', async (_name, input, name) => {
    const url = await createQueue('plain');
    expect((await failure(send(url, 'x', input))).name).toBe(name);
    expect(aws.peek(url)).toEqual([]);
  });

  test('a batch fails by entry or as a whole', async () => {
    const QueueUrl = await createQueue('plain');
    const batch = (texts, id = (index) => `e${index}`) =>
      sqs.sendMessageBatch({ QueueUrl, Entries: texts.map((MessageBody, index) => ({ Id: id(index), MessageBody })) });
    expect(await batch(['good', '\0'])).toMatchObject({
      Successful: [{ Id: 'e0' }],
      Failed: [{ Id: 'e1', Code: 'InvalidMessageContents', SenderFault: true }],
    });
    const refusals = [
      batch([]),
      batch([...'abcdefghijk']),
      batch(['a', 'b'], () => 'same'),
      batch(['a'], () => 'a b'),
      batch(['x'.repeat(1_048_576), 'x']),
    ];
    expect((await Promise.all(refusals.map(failure))).map(({ name }) => name)).toEqual([
      'EmptyBatchRequest',
      'TooManyEntriesInBatchRequest',
      'BatchEntryIdsNotDistinct',
      'InvalidBatchEntryId',
      'BatchRequestTooLong',
    ]);
    expect(bodies(aws.peek(QueueUrl))).toEqual(['good']);
  });
});

describe('receiving', () => {
  test('delay, visibility and retention follow the clock, and so do the counts', async () => {
    const QueueUrl = await createQueue('plain', { VisibilityTimeout: '600', MessageRetentionPeriod: '3600' });
    const counts = async () => {
      const AttributeNames = ['', 'NotVisible', 'Delayed'].map((kind) => `ApproximateNumberOfMessages${kind}`);
      const { Attributes } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames });
      return AttributeNames.map((name) => Number(Attributes[name]));
    };
    expect(aws.nextVisibleAt(QueueUrl)).toBeUndefined();
    await send(QueueUrl, 'later', { DelaySeconds: 900 });
    await send(QueueUrl, 'now');
    expect(await counts()).toEqual([1, 0, 1]);
    expect(bodies(await receive(QueueUrl))).toEqual(['now']);
    expect(await counts()).toEqual([0, 1, 1]);
    aws.clock.advance(aws.nextVisibleAt(QueueUrl) - aws.clock.now());
    expect(await counts()).toEqual([1, 0, 1]);
    aws.clock.advance(900_000);
    expect(await counts()).toEqual([2, 0, 0]);
    aws.clock.advance(3_600_000);
    expect(await counts()).toEqual([0, 0, 0]);
  });

  test('only the latest handle deletes', async () => {
    const url = await createQueue('plain');
    await send(url, 'x');
    const [old] = await receive(url, { VisibilityTimeout: 0 });
    const [latest] = await receive(url);
    await remove(url, old);
    expect(aws.peek(url)).toHaveLength(1);
    const Entries = [latest.ReceiptHandle, 'nonsense'].map((ReceiptHandle, index) => ({
      Id: `e${index}`,
      ReceiptHandle,
    }));
    const { Failed } = await sqs.deleteMessageBatch({ QueueUrl: url, Entries });
    expect([Failed, aws.peek(url)]).toMatchObject([[{ Id: 'e1', Code: 'ReceiptHandleIsInvalid' }], []]);
    expect((await failure(hide(url, latest, 5))).name).toBe('InvalidParameterValue');
  });

  test('the 12 hours count from the receive', async () => {
    const QueueUrl = await createQueue('plain');
    await send(QueueUrl, 'x');
    const [{ ReceiptHandle }] = await receive(QueueUrl, { VisibilityTimeout: 7200 });
    aws.clock.advance(3_600_000);
    const Entries = [39_000, 39_601].map((VisibilityTimeout) => ({
      Id: `s${VisibilityTimeout}`,
      ReceiptHandle,
      VisibilityTimeout,
    }));
    expect(await sqs.changeMessageVisibilityBatch({ QueueUrl, Entries })).toMatchObject({
      Successful: [{ Id: 's39000' }],
      Failed: [{ Id: 's39601', Code: 'InvalidParameterValue' }],
    });
  });

  test('a long poll ends on a send, or when the clock passes its wait', async () => {
    const url = await createQueue('plain');
    for (const [act, expected] of [
      [() => aws.clock.advance(20_000), []],
      [() => send(url, 'x'), ['x']],
    ]) {
      const arrival = nextArrival();
      const poll = receive(url, { WaitTimeSeconds: 20 });
      await arrival;
      await act();
      expect(bodies(await poll)).toEqual(expected);
    }
  });

  test('a long poll whose client has gone takes nothing', async () => {
    const QueueUrl = await createQueue('plain');
    const client = new AbortController();
    const arrival = nextArrival();
    const poll = failure(sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 20 }, { abortSignal: client.signal }));
    const { output } = await arrival;
    const ended = vi.fn();
    output.then(ended);
    client.abort();
    await poll;
    await vi.waitFor(() => expect(ended).toHaveBeenCalled(), { timeout: 10_000, interval: 5 });
    await send(QueueUrl, 'x');
    expect(aws.peek(QueueUrl)[0].Attributes.ApproximateReceiveCount).toBe('0');
  });

  test.each(['', '.fifo'])('the redrive policy of queue%s moves a message with its id and count', async (suffix) => {
    const dead = await createQueue(`dead${suffix}`);
    const url = await createQueue(`source${suffix}`, { VisibilityTimeout: '0', ...redriveTo(`dead${suffix}`, 2) });
    const { MessageId } = await send(url, 'x', { MessageGroupId: 'g', MessageAttributes: { a: text('b') } });
    const [first] = await receive(url);
    aws.clock.advance(60_000);
    expect([(await receive(url)).length, (await receive(url)).length]).toEqual([1, 0]);

    const [{ Attributes, ...moved }] = await receive(dead);
    expect(moved).toMatchObject({ MessageId, MessageAttributes: { a: text('b') } });
    expect(Attributes).toMatchObject({
      ApproximateReceiveCount: '3',
      DeadLetterQueueSourceArn: arnOf(`source${suffix}`),
    });
    expect(Attributes.SentTimestamp === first.Attributes.SentTimestamp).toBe(!suffix);
    expect(Attributes.MessageDeduplicationId).toBe(suffix ? MessageId : undefined);
    expect((await sqs.listDeadLetterSourceQueues({ QueueUrl: dead })).queueUrls).toEqual([url]);
  });
});

describe('FIFO', () => {
  test('a group is locked until what was received is deleted', async () => {
    const url = await createQueue('q.fifo');
    await sendToGroups(url, 'A1', 'B1', 'A2', 'A3');
    const [a1, a2] = await receive(url, { MaxNumberOfMessages: 2 });
    expect(bodies([a1, a2, ...(await receive(url))])).toEqual(['A1', 'A2', 'B1']);
    await remove(url, a1);
    expect(await receive(url)).toEqual([]);
    await remove(url, a2);
    expect(bodies(await receive(url))).toEqual(['A3']);
  });

  test('extending one hides all after it; shortening the head brings back the head alone', async () => {
    const url = await createQueue('q.fifo');
    await sendToGroups(url, 'A1', 'A2', 'A3');
    const [, a2] = await receive(url);
    await hide(url, a2, 600);
    aws.clock.advance(30_000);
    const again = await receive(url);
    expect(bodies(again)).toEqual(['A1']);
    await remove(url, again[0]);
    expect(aws.nextVisibleAt(url)).toBe(aws.peek(url)[0].visibleAt);

    aws.clock.advance(600_000);
    expect((await failure(remove(url, a2))).message).toContain('expired');
    const [head] = await receive(url);
    await hide(url, head, 0);
    expect(bodies(await receive(url))).toEqual(['A2']);
  });

  test('a repeated id is accepted and dropped for five minutes, deleted or not', async () => {
    const url = await createQueue('q.fifo');
    const repeat = (body) => send(url, body, { MessageGroupId: 'g', MessageDeduplicationId: 'same' });
    const { MessageId } = await repeat('first');
    await remove(url, (await receive(url))[0]);
    aws.clock.advance(240_000);
    expect((await repeat('dropped')).MessageId).toBe(MessageId);
    aws.clock.advance(60_000);
    await repeat('kept');
    expect(bodies(aws.peek(url))).toEqual(['kept']);
  });

  test('a missing id fails a whole batch, and a message takes no delay', async () => {
    const QueueUrl = await createQueue('q.fifo', { ContentBasedDeduplication: 'false' });
    const good = { Id: 'a', MessageBody: 'x', MessageGroupId: 'g', MessageDeduplicationId: 'd' };
    const batch = (change) =>
      failure(sqs.sendMessageBatch({ QueueUrl, Entries: [good, { ...good, Id: 'b', ...change }] }));
    expect((await batch({ MessageGroupId: undefined })).name).toBe('MissingParameter');
    expect((await batch({ MessageDeduplicationId: undefined })).name).toBe('InvalidParameterValue');
    expect((await failure(sqs.sendMessage({ QueueUrl, ...good, DelaySeconds: 1 }))).name).toBe('InvalidParameterValue');
    expect(aws.peek(QueueUrl)).toEqual([]);
  });
});

test.each([false, true])('any history agrees with a plain list of messages (FIFO: %s)', async (fifo) => {
  vi.useFakeTimers();
  const step = fc.tuple(fc.constantFrom('send', 'send', 'receive', 'delete', 'hide', 'wait'), fc.nat(99));
  const history = fc.asyncProperty(fc.array(step, { minLength: 80, maxLength: 80 }), async (steps) => {
    const { call, clock, nextVisibleAt } = createLocalServices();
    const { QueueUrl } = await call(
      'sqs',
      'CreateQueue',
      fifo ? { QueueName: 'q.fifo', Attributes: { FifoQueue: 'true' } } : { QueueName: 'q' },
    );
    let list = [];
    const groups = () =>
      [...new Set(list.map(({ group }) => group))].map((name) => list.filter(({ group }) => group === name));
    for (const [index, [action, number]] of steps.entries()) {
      const now = clock.now();
      const inFlight = list.filter(({ visibleAt }) => visibleAt > now);
      const chosen = inFlight[number % inFlight.length];
      if (action === 'wait') clock.advance(number * 200);
      if (action === 'send') {
        const message = { Body: `${index}`, group: `${fifo ? number % 3 : index}`, visibleAt: now };
        list.push(message);
        const ids = fifo && { MessageGroupId: message.group, MessageDeduplicationId: message.Body };
        await call('sqs', 'SendMessage', { QueueUrl, MessageBody: message.Body, ...ids });
      }
      if (action === 'receive') {
        const limit = 1 + (number % 5);
        const expected = groups()
          .flatMap((group) =>
            group.filter((_, last) => group.slice(0, last + 1).every(({ visibleAt }) => visibleAt <= now)),
          )
          .slice(0, limit);
        const { Messages = [] } = await call('sqs', 'ReceiveMessage', { QueueUrl, MaxNumberOfMessages: limit });
        expect(bodies(Messages)).toEqual(bodies(expected));
        for (const [position, message] of expected.entries())
          Object.assign(message, Messages[position], { visibleAt: now + 30_000 });
      }
      if (action === 'delete' && chosen) {
        list = list.filter((message) => message !== chosen);
        await call('sqs', 'DeleteMessage', { QueueUrl, ReceiptHandle: chosen.ReceiptHandle });
      }
      if (action === 'hide' && chosen) {
        chosen.visibleAt = now + number * 1000;
        await call('sqs', 'ChangeMessageVisibility', {
          QueueUrl,
          ReceiptHandle: chosen.ReceiptHandle,
          VisibilityTimeout: number,
        });
      }
      const soonest = Math.min(...groups().map(([head]) => head.visibleAt));
      expect(nextVisibleAt(QueueUrl) ?? Infinity).toBe(Math.max(soonest, clock.now()));
    }
  });
  await fc.assert(history, { seed: 1, numRuns: 30 }).finally(() => vi.useRealTimers());
});

test('queues are created, found, changed, purged and deleted', async () => {
  const QueueUrl = await createQueue('plain');
  expect(await createQueue('plain')).toBe(QueueUrl);
  expect((await failure(createQueue('plain', { DelaySeconds: '5' }))).name).toBe('QueueNameExists');
  expect((await failure(createQueue('q.fifo', redriveTo('plain', 1)))).message).toContain('same type');
  expect((await sqs.getQueueUrl({ QueueName: 'plain' })).QueueUrl).toBe(QueueUrl);
  expect((await sqs.listQueues({ QueueNamePrefix: 'pl' })).QueueUrls).toEqual([QueueUrl]);

  await sqs.setQueueAttributes({ QueueUrl, Attributes: { MaximumMessageSize: '1024' } });
  await send(QueueUrl, 'x'.repeat(1024));
  expect((await failure(send(QueueUrl, 'x'.repeat(1025)))).message).toContain('1024');
  await sqs.purgeQueue({ QueueUrl });
  expect(await receive(QueueUrl)).toEqual([]);
  await sqs.deleteQueue({ QueueUrl });
  expect(await failure(send(QueueUrl, 'x'))).toBeInstanceOf(QueueDoesNotExist);
});
