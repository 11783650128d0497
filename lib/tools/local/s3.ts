import { hash } from 'node:crypto';
import { ServiceError } from './errors.js';
import type { Wire } from './types.js';
import type { Operations, StoredObject, World } from './world.js';

const MAX_KEY_BYTES = 1024;

/** As everywhere on the wire, `Body` is base64 text. */
export const s3Operations: Operations = {
  CreateBucket({ state }, { Bucket = '' }) {
    if (!/^[a-z\d][a-z\d.-]{1,61}[a-z\d]$/.test(Bucket)) {
      throw new ServiceError('InvalidBucketName', 'The specified bucket is not valid.', { BucketName: Bucket });
    }
    // In us-east-1, creating one's own bucket again succeeds and keeps its objects.
    if (!state.buckets.has(Bucket)) state.buckets.set(Bucket, new Map());
    return {};
  },

  PutObject(world, input) {
    const { Body = '', ContentType = 'binary/octet-stream', Metadata = {} } = input;
    const bytes = Buffer.from(Body, 'base64');
    const ETag = `"${hash('md5', bytes)}"`;
    write(world, input, { Body, ContentLength: bytes.length, ContentType, ETag, Metadata });
    return { ETag };
  },

  CopyObject(world, input) {
    const source = copySourceOf(input);
    const object = read(world, { ...source, IfMatch: input.CopySourceIfMatch });
    const replaces = input.MetadataDirective === 'REPLACE';
    if (!replaces && source.Bucket === input.Bucket && source.Key === input.Key) {
      throw new ServiceError(
        'InvalidRequest',
        "This copy request is illegal because it is trying to copy an object to itself without changing the object's metadata, storage class, website redirect location or encryption attributes.",
      );
    }
    const { ContentType = 'binary/octet-stream', Metadata = {} } = replaces ? input : object;
    const { ETag, LastModified } = write(world, input, { ...object, ContentType, Metadata });
    return { CopyObjectResult: { ETag, LastModified } };
  },

  GetObject: read,

  HeadObject: (world, input) => ({ ...read(world, input), Body: undefined }),

  DeleteObject(world, { Bucket, Key }) {
    objectsOf(world, Bucket).delete(Key);
    return {};
  },
};

export function copySourceOf({ CopySource = '' }: Wire): { Bucket: string; Key: string } {
  const [, Bucket, Key] = /^\/?([^/]+)\/([^?]+)$/.exec(CopySource) ?? [];
  if (!Bucket || !Key) throw new ServiceError('InvalidArgument', 'Invalid copy source object key');
  return { Bucket, Key: decodeURIComponent(Key) };
}

function objectsOf(world: World, BucketName: string): Map<string, StoredObject> {
  const objects = world.state.buckets.get(BucketName);
  if (objects) return objects;
  throw new ServiceError('NoSuchBucket', 'The specified bucket does not exist', { status: 404, BucketName });
}

function read(world: World, { Bucket, Key, IfMatch, Range }: Wire): StoredObject {
  if (Range) throw new ServiceError('NotImplemented', 'Local S3 does not implement Range.', { status: 501 });
  const object = objectsOf(world, Bucket).get(Key);
  if (!object) throw new ServiceError('NoSuchKey', 'The specified key does not exist.', { status: 404, Key });
  if (IfMatch && ![object.ETag, object.ETag.slice(1, -1), '*'].includes(IfMatch)) throw failed('If-Match');
  return object;
}

function write(world: World, input: Wire, content: Omit<StoredObject, 'LastModified'>): StoredObject {
  const { Bucket, Key, IfMatch, IfNoneMatch } = input;
  const objects = objectsOf(world, Bucket);
  if (Buffer.byteLength(Key) > MAX_KEY_BYTES) throw new ServiceError('KeyTooLongError', 'Your key is too long');
  if (IfMatch) read(world, { Bucket, Key, IfMatch });
  if (IfNoneMatch === '*' && objects.has(Key)) throw failed('If-None-Match');
  const object = { ...content, LastModified: new Date(world.clock.now()).toISOString() };
  objects.set(Key, object);
  return object;
}

function failed(Condition: string): ServiceError {
  const message = 'At least one of the pre-conditions you specified did not hold';
  return new ServiceError('PreconditionFailed', message, { status: 412, Condition });
}
