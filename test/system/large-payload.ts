import { S3 } from '@aws-sdk/client-s3';
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import middy from '@middy/core';
import { createProducer, eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import { expect, onTestFinished, vi } from 'vitest';
import { pollOnce, queueArnOf, receiveAll } from '../support/polling.js';
import { createResources } from '../support/resources.js';
import { bundleCommand, startNode } from '../tools/cli/command.js';

const POINTER_CLASS = 'software.amazon.payloadoffloading.PayloadS3Pointer';
const Bucket = 'payloads';
const report = { id: 'r1', text: 'é'.repeat(1_500_000) };
const json = JSON.stringify(report);
const ExtendedPayloadSize = { DataType: 'Number', StringValue: String(Buffer.byteLength(json)) };

/** Takes a 3 MB message from a producer through S3, a consumer, its DLQ and a redrive, on any set of services. */
export async function followLargePayload({ clientConfig, env }) {
  vi.stubEnv('ONCE_METRICS', 'false');
  const command = bundleCommand();
  onTestFinished(command.remove);
  const { dynamodb, sqs, createQueue, account } = await createResources(clientConfig);
  const s3 = new S3(clientConfig);
  await s3.createBucket({ Bucket });
  const deadLetterQueueUrl = await createQueue('reports-dlq');
  const redrive = { deadLetterTargetArn: await queueArnOf(sqs, deadLetterQueueUrl), maxReceiveCount: 1000 };
  const queueUrl = await createQueue('reports', { RedrivePolicy: JSON.stringify(redrive) });
  const shared = { dynamodb, sqs, s3, tableName: 'store', payloadBucket: Bucket, logger: { warn() {}, error() {} } };

  let isMended = false;
  const applied = [];
  const consumer = middy()
    .use(transactionalSqs({ ...shared, consumer: 'reports', deadLetterQueueUrl, partialResponses: true }))
    .handler(
      eachMessage({ key: ({ body }) => body.id }, ({ body }, tx) => {
        if (!isMended) throw new PermanentError('Not yet.');
        applied.push(body.text === report.text);
        tx.add({ TableName: 'accounts', Key: { id: 'a' }, Add: { reports: 1 } });
      }),
    );

  /** An extended client follows a pointer only if the size attribute is there, and reads the object as UTF-8. */
  async function expectPointerIn(url) {
    const messages = await receiveAll(sqs, url, { VisibilityTimeout: 0 });
    expect(messages).toMatchObject([{ MessageAttributes: { ExtendedPayloadSize } }]);
    const pointer = JSON.parse(messages[0].Body);
    const s3Key = expect.stringMatching(/^sqs-once\/messages\//);
    expect(pointer).toEqual([POINTER_CLASS, { s3BucketName: Bucket, s3Key }]);
    const { Body } = await s3.getObject({ Bucket, Key: pointer[1].s3Key });
    expect((await Body.transformToString()) === json, 'the object is the body').toBe(true);
  }

  const producer = createProducer({ ...shared, name: 'api', destinations: { reports: { queueUrl } } });
  expect(await producer.transaction('r1', (tx) => tx.publish('reports', report))).toBe('committed');
  await expectPointerIn(queueUrl);

  expect(await pollOnce(sqs, queueUrl, consumer)).toEqual({ received: 1, failed: 0 });
  expect(await account()).toBeUndefined();
  await expectPointerIn(deadLetterQueueUrl);

  isMended = true;
  const args = ['dlq', 'redrive', '--all', '--yes', '--queue', 'reports-dlq'];
  expect((await startNode([command.path, ...args], { env }).done).stdout).toBe('1 moved to reports.\n');
  await expectPointerIn(queueUrl);
  expect(await pollOnce(sqs, queueUrl, consumer)).toEqual({ received: 1, failed: 0 });
  expect(await account()).toEqual({ id: 'a', reports: 1 });

  // The same message once more, as AWS's Python client writes it: under a key of its own, and with spaces.
  const key = crypto.randomUUID();
  await s3.putObject({ Bucket, Key: key, Body: json });
  const MessageBody = `["${POINTER_CLASS}", {"s3BucketName": "${Bucket}", "s3Key": "${key}"}]`;
  await sqs.send(
    new SendMessageCommand({ QueueUrl: queueUrl, MessageBody, MessageAttributes: { ExtendedPayloadSize } }),
  );
  expect(await pollOnce(sqs, queueUrl, consumer)).toEqual({ received: 1, failed: 0 });
  expect(applied).toEqual([true]);
  expect(await account()).toEqual({ id: 'a', reports: 1 });
  expect(await receiveAll(sqs, deadLetterQueueUrl)).toEqual([]);
}
