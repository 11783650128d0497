import { CreateBucketCommand, GetObjectCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { pointerText } from '../../../lib/message/payloads.js';

export async function addBucket({ aws }, Bucket) {
  const s3 = new S3Client(aws.clientConfig);
  await s3.send(new CreateBucketCommand({ Bucket }));
  return {
    /** Resolves to the body that points to the object. */
    async put(Key, Body) {
      await s3.send(new PutObjectCommand({ Bucket, Key, Body }));
      return pointerText({ bucket: Bucket, key: Key });
    },
    get: async (Key) => (await s3.send(new GetObjectCommand({ Bucket, Key }))).Body.transformToString(),
  };
}
