import { Readable } from 'node:stream';
import { NoSuchKey, NotFound, S3 } from '@aws-sdk/client-s3';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { createLocalServices, ServiceError } from '../../../lib/tools/local/index.js';
import { aws, failure } from './setup.js';

const Bucket = 'files';
const Key = 'a b/é+%?.json';

describe.each([
  ['over a socket', () => aws],
  ['in process', createLocalServices],
])('S3 %s', (_name, create) => {
  let services;
  let s3;
  beforeEach(async () => {
    services = create();
    s3 = new S3({ ...services.clientConfig, maxAttempts: 1 });
    await s3.createBucket({ Bucket });
  });
  const text = async (input) => (await s3.getObject({ Bucket, Key, ...input })).Body.transformToString();

  test('gives back the bytes of a large object, with their description', async () => {
    const Body = Buffer.alloc(3_000_000, Buffer.from([0, 255, 13, 10, 200]));
    const { ETag } = await s3.putObject({ Bucket, Key, Body, ContentType: 'x/y', Metadata: { from: 'me' } });
    const description = { ETag, ContentLength: 3_000_000, ContentType: 'x/y', Metadata: { from: 'me' } };
    expect(await s3.headObject({ Bucket, Key })).toMatchObject({ ...description, LastModified: expect.any(Date) });
    const object = await s3.getObject({ Bucket, Key });
    expect(object.ContentLength).toBe(3_000_000);
    expect(Body.equals(await object.Body.transformToByteArray())).toBe(true);
  });

  test('takes a stream', async () => {
    const parts = ['a'.repeat(9000), '\r\nb'];
    await s3.putObject({
      Bucket,
      Key,
      Body: Readable.from(parts.map((part) => Buffer.from(part))),
      ContentLength: 9003,
    });
    expect(await text()).toBe(parts.join(''));
  });

  test('copies, but onto itself only with new metadata', async () => {
    const { ETag } = await s3.putObject({ Bucket, Key, Body: 'é' });
    const CopySource = `${Bucket}/${encodeURIComponent(Key)}`;
    expect((await s3.copyObject({ Bucket, Key: 'copy', CopySource })).CopyObjectResult.ETag).toBe(ETag);
    expect(await text({ Key: 'copy' })).toBe('é');
    expect((await failure(s3.copyObject({ Bucket, Key, CopySource }))).name).toBe('InvalidRequest');
    await s3.copyObject({ Bucket, Key, CopySource, MetadataDirective: 'REPLACE', Metadata: { a: 'b' } });
    expect((await s3.headObject({ Bucket, Key })).Metadata).toEqual({ a: 'b' });
  });

  test('checks conditions', async () => {
    const { ETag } = await s3.putObject({ Bucket, Key, Body: 'one' });
    expect(await text({ IfMatch: ETag })).toBe('one');
    await s3.putObject({ Bucket, Key, Body: 'two' });
    const refusal = { name: 'PreconditionFailed', $metadata: { httpStatusCode: 412 } };
    expect(await failure(text({ IfMatch: ETag }))).toMatchObject(refusal);
    expect(await failure(s3.putObject({ Bucket, Key, Body: 'three', IfNoneMatch: '*' }))).toMatchObject(refusal);
  });

  test('reports what is missing as S3 does', async () => {
    await s3.putObject({ Bucket, Key, Body: 'gone' });
    await s3.deleteObject({ Bucket, Key });
    expect(await failure(text())).toBeInstanceOf(NoSuchKey);
    expect(await failure(s3.headObject({ Bucket, Key }))).toBeInstanceOf(NotFound);
    expect((await failure(text({ Bucket: 'other' }))).name).toBe('NoSuchBucket');
  });

  test('goes through call and the interceptors', async () => {
    await services.call('s3', 'PutObject', { Bucket, Key, Body: btoa('direct') });
    expect(await text()).toBe('direct');
    onTestFinished(
      services.intercept(async ({ service, operation, input }) => {
        throw new ServiceError('SlowDown', `${service} ${operation} ${input.Key}`, { status: 503 });
      }),
    );
    expect(await failure(text())).toMatchObject({ name: 'SlowDown', message: `s3 GetObject ${Key}` });
  });
});
