import { expect, test, vi } from 'vitest';
import { arnOf, aws, bodies, createQueue, sqs } from './setup.js';

async function queueWith(texts, attributes = {}) {
  const QueueUrl = await createQueue('source', attributes);
  for (const MessageBody of texts) await aws.call('sqs', 'SendMessage', { QueueUrl, MessageBody });
  return QueueUrl;
}
const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 5 });

test('the event and the context have the shape that Lambda gives them', async () => {
  const queueUrl = await createQueue('source.fifo');
  const MessageAttributes = { bytes: { DataType: 'Binary', BinaryValue: new Uint8Array([255]) } };
  const sent = await sqs.sendMessage({ QueueUrl: queueUrl, MessageBody: 'x', MessageGroupId: 'g', MessageAttributes });
  const poller = aws.poller({
    queueUrl,
    functionName: 'orders',
    timeoutSeconds: 20,
    handler(event, context) {
      event.Records.pop();
      return { name: context.functionName, remaining: context.getRemainingTimeInMillis() };
    },
  });
  const { event, response, deleted } = await poller.poll();
  const digits = expect.stringMatching(/^\d+$/);
  expect(event.Records).toEqual([
    {
      messageId: sent.MessageId,
      receiptHandle: expect.any(String),
      body: 'x',
      attributes: {
        ApproximateReceiveCount: '1',
        SentTimestamp: digits,
        SenderId: digits,
        ApproximateFirstReceiveTimestamp: digits,
        SequenceNumber: sent.SequenceNumber,
        MessageGroupId: 'g',
        MessageDeduplicationId: expect.any(String),
      },
      messageAttributes: {
        bytes: { dataType: 'Binary', binaryValue: '/w==', stringListValues: [], binaryListValues: [] },
      },
      md5OfMessageAttributes: sent.MD5OfMessageAttributes,
      md5OfBody: sent.MD5OfMessageBody,
      eventSource: 'aws:sqs',
      eventSourceARN: arnOf('source.fifo'),
      awsRegion: 'us-east-1',
    },
  ]);
  expect(response).toEqual({ name: 'orders', remaining: expect.toSatisfy((ms) => ms > 0 && ms <= 20_000) });
  expect(deleted).toEqual([sent.MessageId]);
  expect(await poller.poll()).toBeUndefined();
});

const report = (...batchItemFailures) => ({ batchItemFailures });
test.each([
  ['nothing', true, () => undefined, []],
  ['a null list', true, () => ({ batchItemFailures: null }), []],
  ['an empty list', true, () => report(), []],
  ['one failure', true, (id) => report({ itemIdentifier: id }), ['a']],
  ['one failure, unheard', false, (id) => report({ itemIdentifier: id }), []],
  ['an unknown id', true, (id) => report({ itemIdentifier: id }, { itemIdentifier: 'other' }), ['a', 'b']],
  ['an empty id', true, () => report({ itemIdentifier: '' }), ['a', 'b']],
  ['a misnamed id', true, (id) => report({ id }), ['a', 'b']],
  ['what is not JSON', false, () => ({ count: 1n }), ['a', 'b']],
  ['over 6 MB', false, () => 'x'.repeat(6 * 1024 * 1024), ['a', 'b']],
  ['a rejection without a reason', false, () => Promise.reject(), ['a', 'b']],
])('after a response of %s', async (_name, reportBatchItemFailures, respond, left) => {
  const queueUrl = await queueWith(['a', 'b']);
  const handler = ({ Records }) => respond(Records[0].messageId);
  const { deleted } = await aws.poller({ queueUrl, handler, reportBatchItemFailures }).poll();
  expect([bodies(aws.peek(queueUrl)), deleted.length]).toEqual([left, 2 - left.length]);
});

test('a handler that times out runs on, and its answer deletes nothing', async () => {
  const queueUrl = await queueWith(['a']);
  let finish: () => void;
  const work = new Promise((resolve) => {
    finish = resolve;
  });
  const { error } = await aws.poller({ queueUrl, handler: () => work, timeoutSeconds: 0.02 }).poll();
  finish();
  await work;
  expect([error.name, bodies(aws.peek(queueUrl))]).toEqual(['Sandbox.Timedout', ['a']]);
});

test('an event stops short of 6 MB, and what did not fit has not been received', async () => {
  const queueUrl = await queueWith(Array(7).fill('x'.repeat(1024 * 1024)));
  const event = aws.receiveEvent({ queueUrl });
  expect(aws.settleEvent(event, { response: null })).toHaveLength(5);
  expect(aws.peek(queueUrl).map(({ Attributes }) => Attributes.ApproximateReceiveCount)).toEqual(['0', '0']);
});

test('a started poller keeps to its concurrency, retries when the clock allows, and stops', async () => {
  const queueUrl = await queueWith([...'abcdef']);
  const seen = [];
  let running = 0;
  let peak = 0;
  async function handler({ Records: [{ body, attributes }] }) {
    peak = Math.max(peak, ++running);
    await new Promise((resolve) => setTimeout(resolve, 2));
    running--;
    seen.push(body);
    if (body === 'a' && attributes.ApproximateReceiveCount === '1') throw new Error('once');
  }
  const poller = aws.poller({ queueUrl, handler, batchSize: 1, maxConcurrency: 2 });
  poller.start();
  await eventually(() => expect(bodies(aws.peek(queueUrl))).toEqual(['a']));
  aws.clock.advance(30_000);
  await eventually(() => expect(aws.peek(queueUrl)).toEqual([]));
  await poller.stop();
  await sqs.sendMessage({ QueueUrl: queueUrl, MessageBody: 'late' });
  expect([seen.sort().join(''), peak, bodies(aws.peek(queueUrl))]).toEqual(['aabcdef', 2, ['late']]);
});

test('a batch window ends when the batch is full or the time is up', async () => {
  const queueUrl = await queueWith(Array(25).fill('x'));
  const sizes = [];
  const handler = ({ Records }) => sizes.push(Records.length);
  const poller = aws.poller({ queueUrl, handler, batchSize: 20, batchWindowSeconds: 300 });
  poller.start();
  await eventually(() => expect(aws.peek(queueUrl)).toHaveLength(5));
  expect(sizes).toEqual([20]);
  aws.clock.advance(300_000);
  await eventually(() => expect(sizes).toEqual([20, 5]));
  await poller.stop();
});

test.each([
  ['source', { timeoutSeconds: 31 }, 'VisibilityTimeout (30)'],
  ['source', { batchSize: 11 }, 'batchWindowSeconds'],
  ['source.fifo', { batchSize: 11 }, '1 to 10,'],
])('a mapping on %s with %o is refused', async (name, options, text) => {
  const queueUrl = await createQueue(name);
  expect(() => aws.poller({ queueUrl, handler() {}, ...options })).toThrow(text);
});
