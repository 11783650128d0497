import { expect, test } from 'vitest';
import { aws, bodies, createQueue, failure, receive, sqs } from './setup.js';

const names = (count) => Array.from({ length: count }, (_, n) => String(n));

async function untidyQueue(name, count, more = {}) {
  const QueueUrl = await createQueue(name);
  await aws.call('sqs', 'MakeUntidy', { QueueUrl, Seed: 1, ...more });
  for (const MessageBody of names(count)) {
    const MessageGroupId = name.endsWith('.fifo') ? `g${Number(MessageBody) % 3}` : undefined;
    await aws.call('sqs', 'SendMessage', { QueueUrl, MessageBody, MessageGroupId });
  }
  return QueueUrl;
}

/** Receives and deletes until the queue is empty. Resolves to the bodies of each receive. */
async function drain(QueueUrl) {
  const batches = [];
  while (aws.peek(QueueUrl).length > 0) {
    const { Messages = [] } = await aws.call('sqs', 'ReceiveMessage', { QueueUrl, MaxNumberOfMessages: 10 });
    for (const { ReceiptHandle } of Messages) await aws.call('sqs', 'DeleteMessage', { QueueUrl, ReceiptHandle });
    batches.push(bodies(Messages));
  }
  return batches;
}

test('a standard queue gives empty and short replies, disorder and duplicates, and loses nothing', async () => {
  const batches = await drain(await untidyQueue('q', 200));
  const firstSeen = [...new Set(batches.flat())];
  expect(batches.slice(0, 15)).toContainEqual([]);
  expect(batches.slice(0, 15).some(({ length }) => length > 0 && length < 10)).toBe(true);
  expect(batches.flat().length).toBeGreaterThan(200);
  expect(firstSeen).not.toEqual(names(200));
  expect(firstSeen.sort()).toEqual(names(200).sort());
});

test('a message can come again inside its visibility timeout', async () => {
  const url = await untidyQueue('q', 100);
  const seen = [];
  for (const _ of names(40)) seen.push(...bodies(await receive(url)));
  expect(seen.length).toBeGreaterThan(100);
});

test('a seed gives the same run again, and another seed another', async () => {
  const run = await drain(await untidyQueue('a', 50));
  expect(await drain(await untidyQueue('b', 50))).toEqual(run);
  expect(await drain(await untidyQueue('c', 50, { Seed: 2 }))).not.toEqual(run);
});

test('a FIFO queue keeps the order of each group, and doubles nothing', async () => {
  const all = (await drain(await untidyQueue('q.fifo', 90))).flat();
  for (const group of [0, 1, 2]) {
    const isInGroup = (name) => Number(name) % 3 === group;
    expect(all.filter(isInGroup)).toEqual(names(90).filter(isInGroup));
  }
});

test('the counts lag, by no more than a minute', async () => {
  const QueueUrl = await untidyQueue('q', 5);
  const count = async () =>
    (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] })).Attributes.ApproximateNumberOfMessages;
  expect(await count()).toBe('0');
  aws.clock.advance(60_000);
  expect(await count()).toBe('5');
});

test('at the in-flight limit a short poll is refused, and a long poll is empty', async () => {
  const url = await untidyQueue('q', 30, { InFlightLimit: 12 });
  const inFlight = () => aws.peek(url).filter(({ visibleAt }) => visibleAt > aws.clock.now()).length;
  while (inFlight() < 12) await receive(url);
  expect(inFlight()).toBe(12);
  expect((await failure(receive(url))).name).toBe('OverLimit');
  expect(await receive(url, { WaitTimeSeconds: 1 })).toEqual([]);
});
