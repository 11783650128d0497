import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { ServiceError } from 'sqs-once/testing';
import { expect, test, vi } from 'vitest';
import { snsEnvelope } from '../support/envelopes.js';
import { createWorld, credit } from '../support/world.js';

const MB = 1024 * 1024;
const pointer = (s3Key, s3BucketName = 'payloads', name = 'software.amazon.payloadoffloading.PayloadS3Pointer') =>
  JSON.stringify([name, { s3BucketName, s3Key }]);

async function createBucket(objects) {
  const world = await createWorld();
  const s3 = new S3Client({ ...world.aws.clientConfig, maxAttempts: 1 });
  await world.aws.call('s3', 'CreateBucket', { Bucket: 'payloads' });
  for (const [Key, Body] of Object.entries(objects))
    await s3.send(new PutObjectCommand({ Bucket: 'payloads', Key, Body }));
  world.requests.length = 0;
  const lambda = (handler = credit, options = {}) =>
    world.lambda(handler, { s3, payloadBuckets: ['payloads'], ...options });
  const s3Calls = () => world.requests.filter(({ service }) => service === 's3').map(({ operation }) => operation);
  return { world, lambda, s3Calls };
}

const ORDER = '\uFEFF{"id":7100000000000000001,"note":"é注💶"}\r\n';

test.each([
  ['the present format', pointer('a b/é+?#'), ORDER, undefined],
  [
    'the older format',
    pointer('a b/é+?#', 'payloads', 'com.amazon.sqs.javamessaging.MessageS3Pointer'),
    ORDER,
    undefined,
  ],
  ['an SNS envelope', snsEnvelope(pointer('a b/é+?#')), ORDER, 'sns'],
  ['place of an SNS envelope', pointer('a b/é+?#'), JSON.stringify(snsEnvelope(ORDER)), 'sns'],
])('a pointer in %s gives the handler its payload', async (_name, body, payload, envelope) => {
  const { world, lambda } = await createBucket({ 'a b/é+?#': payload });
  const handler = vi.fn();
  await world.send(body, { MessageAttributes: { ExtendedPayloadSize: { DataType: 'Number', StringValue: '9' } } });
  await world.poll(lambda(handler, { decoding: { envelope } }));
  expect(handler.mock.calls.map(([{ body, attributes }]) => ({ body, attributes }))).toEqual([
    { body: { id: 7100000000000000001n, note: 'é注💶' }, attributes: {} },
  ]);
});

test('one payload under two objects, or sent inline, is a duplicate; another payload is not', async () => {
  const { world, lambda } = await createBucket({ first: ORDER, again: ORDER, other: ORDER.replace('é', 'e') });
  const handler = vi.fn(credit);
  for (const body of [pointer('first'), pointer('again'), ORDER, pointer('other')]) {
    await world.send(body);
    await world.poll(lambda(handler));
  }
  expect(handler).toHaveBeenCalledTimes(1);
  expect(world.failures()).toMatchObject([{ reason: 'KeyReused' }]);
  expect(world.queued(world.dlqUrl)[0].Body).toBe(pointer('other'));
});

test.each([
  ['no bucket is allowed', pointer('k'), { payloadBuckets: undefined }, '`payloadBuckets`', []],
  ['its bucket is foreign', pointer('k', 'secrets'), {}, '`payloadBuckets`', []],
  ['its key leaves the bucket', pointer('../secrets/k'), {}, '`payloadBuckets`', []],
  ['it has no key', pointer(undefined), {}, 'lacks its s3BucketName or s3Key', []],
  ['its object is missing', pointer('gone'), {}, 'does not exist', ['HeadObject']],
  ['its object is over 25 MB', pointer('huge'), {}, 'the limit is 25 MB', ['HeadObject']],
  ['its object is no text', pointer('bytes'), {}, 'not UTF-8', ['HeadObject', 'GetObject']],
  ['its object is a pointer', pointer('loop'), {}, 'itself a pointer', ['HeadObject', 'GetObject']],
])('a pointer is a dead letter that names the cause if %s', async (_name, body, options, cause, calls) => {
  const huge = body.includes('huge') ? 'x'.repeat(25 * MB + 1) : 'x';
  const { world, lambda, s3Calls } = await createBucket({
    k: ORDER,
    huge,
    bytes: Buffer.of(255),
    loop: pointer('loop'),
  });
  await world.send(body);
  await world.poll(lambda(credit, options));
  expect(world.failures()).toMatchObject([{ reason: 'InvalidMessage', errorMessage: expect.stringContaining(cause) }]);
  expect(s3Calls()).toEqual(calls);
});

test.each(['HeadObject', 'GetObject'])('a failed %s is retried, and uses up no attempt', async (operation) => {
  const { world, lambda } = await createBucket({ k: ORDER });
  world.fault(operation, () => new ServiceError('ServiceUnavailable', 'Down', { status: 503 }), 3);
  await world.send(pointer('k'));
  await world.runFor(3600, lambda(credit, { maxAttempts: 1 }));
  expect(world.logs().map(({ outcome }) => outcome)).toEqual(['retried', 'retried', 'retried']);
  expect(await world.balance()).toBe(5);
});

test('large payloads take turns, and small ones run side by side', async () => {
  const large = (id) => JSON.stringify({ id, pad: 'x'.repeat(13 * MB) });
  const { world, lambda } = await createBucket({
    l1: large('l1'),
    l2: large('l2'),
    s1: '{"id":"s1"}',
    s2: '{"id":"s2"}',
  });
  await world.sendAll(['l1', 'l2'].map((key) => pointer(key)));
  await world.poll(lambda());
  const order = world.requests.map(({ operation }) => operation).filter((name) => /GetObject|Transact/.test(name));
  expect(order).toEqual(['GetObject', 'TransactWriteItems', 'GetObject', 'TransactWriteItems']);

  let meet;
  await world.sendAll(['s1', 's2'].map((key) => pointer(key)));
  const { failed } = await world.poll(lambda(() => (meet ? meet() : new Promise((resolve) => (meet = resolve)))));
  expect(failed).toEqual([]);
});

test('the buckets come from the environment', async () => {
  const { world } = await createBucket({ k: ORDER });
  vi.stubEnv('ONCE_PAYLOAD_BUCKETS', 'other, payloads');
  await world.send(pointer('k'));
  await world.poll();
  expect(await world.balance()).toBe(5);
});
