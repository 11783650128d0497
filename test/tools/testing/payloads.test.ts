import { S3 } from '@aws-sdk/client-s3';
import { SQS } from '@aws-sdk/client-sqs';
import { PermanentError } from 'sqs-once';
import { crashTest } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { consumer, start, tables } from './setup.js';

const large = { id: 'a', text: 'é'.repeat(600_000) };
const pointerTo = (s3Key) =>
  JSON.stringify(['software.amazon.payloadoffloading.PayloadS3Pointer', { s3BucketName: 'payloads', s3Key }]);
const measure = consumer(({ body }, tx) => tx.put({ TableName: 'ITEMS', Item: { id: body.id, n: body.text.length } }));

test('send puts a large body in the bucket, and the handler gets it', async () => {
  const app = await start({ payloads: true, consumers: { work: { handler: measure } } });
  await app.send('work', large);
  const [{ Body, MessageAttributes }] = app.aws.peek(`${app.aws.endpoint}/000000000000/work`);
  expect(Body).toBe(pointerTo(JSON.parse(Body)[1].s3Key));
  expect(MessageAttributes).toEqual({ ExtendedPayloadSize: { DataType: 'Number', StringValue: '1200020' } });
  await app.drain();
  expect(await app.items('ITEMS')).toEqual([{ id: 'a', n: 600_000 }]);
});

test('without payloads, send names the option', async () => {
  const app = await start({ consumers: { work: { handler: measure } } });
  await expect(app.send('work', large)).rejects.toThrow('`payloads: true`');
});

test('a dead letter shows its payload, or the pointer that leads nowhere', async () => {
  const handler = consumer(() => Promise.reject(new PermanentError('No.')));
  const app = await start({ payloads: true, consumers: { work: { handler } } });
  await app.send('work', large, { attributes: { from: 'ada' } });
  await app.drain();
  await app.send('work', pointerTo('nowhere'));
  await app.drain();
  const [refused, missing] = app.deadLetters('work');
  expect(refused.body).toEqual(large);
  expect(refused.attributes).toEqual({ from: 'ada' });
  expect(missing.body).toEqual(JSON.parse(pointerTo('nowhere')));
  expect(missing.failure.reason).toBe('InvalidMessage');
});

test('a large message is passed on once, wherever its consumer crashes', async () => {
  const handler = consumer(({ body }, tx) => tx.publish('out', body));
  const system = { payloads: true, tables, consumers: { work: { handler } }, destinations: { out: 'topic' } };
  const { crashPoints, unreached } = await crashTest(system, async (app) => {
    await app.send('work', large);
    await app.drain();
    expect(app.published('out')).toEqual([{ id: expect.any(String), body: large, attributes: {} }]);
  });

  for (const operation of ['HeadObject', 'GetObject', 'PutObject']) {
    expect(crashPoints).toContainEqual(expect.stringContaining(`after ${operation} by work on payloads`));
  }
  expect(unreached).toEqual([]);
});

test('the crash test cuts off requests to S3, and compares payloads where the pointers are equal', async () => {
  const handler = consumer(async () => {
    const object = { Bucket: 'payloads', Key: 'total' };
    const s3 = new S3();
    const before = await (await s3.getObject(object)).Body.transformToString();
    await s3.putObject({ ...object, Body: JSON.stringify({ n: JSON.parse(before).n + 1 }) });
    await new SQS({ useQueueUrlAsEndpoint: false }).sendMessage({
      QueueUrl: process.env.OUT,
      MessageBody: pointerTo('total'),
      MessageAttributes: { 'once.id': { DataType: 'String', StringValue: 'one' } },
    });
  });
  const system = { payloads: true, tables, destinations: { out: 'queue' }, env: { OUT: { queueUrlOf: 'out' } } };
  const { report } = await crashTest({ ...system, consumers: { work: { handler } } }, async (app) => {
    await app.aws.call('s3', 'PutObject', { Bucket: 'payloads', Key: 'total', Body: btoa('{"n":0}') });
    await app.send('work', { id: 'a' });
  }).catch((error) => error);

  expect(report.failures[0]).toEqual({
    crashPoint: 'after PutObject by work on payloads total',
    differences: ["published to out { id: 'one' }: body.n is 2, not 1"],
  });
});
