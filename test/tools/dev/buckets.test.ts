import { expect, test } from 'vitest';
import { allow, arn, lambda, ref, role, runResources } from './support.js';

const CALL = `async ({ client, method, input }) => {
  const sdk = new (require('@aws-sdk/client-' + client.toLowerCase())[client])();
  return sdk[method]({ Bucket: process.env.BUCKET, ...input }).then(() => 'done', (error) => error.name);
}`;

test('buckets are created, and a role meets what S3 would answer', async () => {
  const objects = { 'Fn::Join': ['', [arn('Files'), '/*']] };
  const dev = await runResources({
    Files: { Type: 'AWS::S3::Bucket' },
    Role: role(
      allow(['s3:GetObject', 's3:PutObject'], objects),
      allow('s3:ListBucket', arn('Files')),
      allow('s3:GetObject', 'arn:aws:s3:::partner/*'),
      allow('dynamodb:GetItem', 'arn:aws:dynamodb:eu-west-1:111111111111:table/legacy'),
    ),
    Worker: lambda(CALL, { Environment: { Variables: { BUCKET: ref('Files') } } }),
  });
  const call = (method, input, client = 'S3') => dev.invoke('App-Worker', { client, method, input });

  expect(dev.bucketNames).toEqual(['app-files', 'partner']);
  expect(dev.notes).toEqual([expect.stringContaining('bucket partner'), expect.stringContaining('table legacy')]);
  expect(await call('putObject', { Key: 'a', Body: 'x' })).toBe('done');
  expect(await call('headObject', { Key: 'a' })).toBe('done');
  expect(await call('getObject', { Key: 'none' })).toBe('NoSuchKey');
  expect(await call('getObject', { Bucket: 'partner', Key: 'none' })).toBe('AccessDenied');
  expect(await call('putObject', { Bucket: 'partner', Key: 'a', Body: 'x' })).toBe('AccessDenied');
  expect(await call('listFunctions', {}, 'Lambda')).toBe('UnknownOperationException');
});
