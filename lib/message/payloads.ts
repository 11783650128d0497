import type { S3Client } from '@aws-sdk/client-s3';
import { OnceError } from '../support/errors.js';
import { isObject, parseIfJson } from './json.js';

// The format of AWS's extended clients for SQS and SNS. Each list has the present name first.
const POINTER_CLASSES = [
  'software.amazon.payloadoffloading.PayloadS3Pointer',
  'com.amazon.sqs.javamessaging.MessageS3Pointer',
];
export const SIZE_ATTRIBUTES = ['ExtendedPayloadSize', 'SQSLargePayloadSize'] as const;

export const MAX_PAYLOAD_BYTES = 25 * 1024 * 1024;

const POINTER_START = /^\uFEFF?\s*\[\s*"(?:software|com)\.amazon\./;

/** Where a message that was too large for its queue has its body. */
export interface Pointer {
  readonly bucket: string;
  readonly key: string;
}

/** An object that has been looked at and may be downloaded. */
export interface Payload extends Pointer {
  readonly bytes: number;
  readonly etag: string | undefined;
}

export function isSizeAttribute(name: string): boolean {
  return SIZE_ATTRIBUTES.some((size) => size === name);
}

export function pointerText({ bucket, key }: Pointer): string {
  return JSON.stringify([POINTER_CLASSES[0], { s3BucketName: bucket, s3Key: key }]);
}

/** Takes a body as text, or as other middleware has parsed it. */
export function pointerIn(body: unknown): Pointer | undefined {
  const json = typeof body === 'string' ? POINTER_START.test(body) && parseIfJson(body) : body;
  if (!Array.isArray(json) || !POINTER_CLASSES.includes(json[0])) return undefined;
  const { s3BucketName: bucket, s3Key: key } = isObject(json[1]) ? json[1] : {};
  if (typeof bucket === 'string' && typeof key === 'string' && key !== '') return { bucket, key };
  throw new OnceError('InvalidMessage', 'The body is a pointer to S3 that lacks its s3BucketName or s3Key.');
}

/** A message never chooses what we read. */
export function checkBucket({ bucket, key }: Pointer, allowed: readonly string[]): void {
  // A key such as `../other/x` would leave the bucket wherever the bucket is part of the path.
  if (allowed.includes(bucket) && !key.split('/').includes('..')) return;
  throw invalidPointer({ bucket, key }, 'is in no bucket that this consumer may read. Add it to `payloadBuckets`');
}

/** Refuses a missing or oversized object without downloading it. Any other failure may pass, and is thrown as it is. */
export async function findPayload(s3: S3Client, pointer: Pointer): Promise<Payload> {
  const { HeadObjectCommand } = await import('@aws-sdk/client-s3');
  const { ContentLength: bytes = 0, ETag: etag } = await s3
    .send(new HeadObjectCommand({ Bucket: pointer.bucket, Key: pointer.key }))
    .catch(explainMissing(pointer));
  if (bytes > MAX_PAYLOAD_BYTES) throw invalidPointer(pointer, `has ${bytes} bytes, and the limit is 25 MB`);
  return { ...pointer, bytes, etag };
}

export async function downloadPayload(s3: S3Client, payload: Payload, abortSignal?: AbortSignal): Promise<string> {
  const { GetObjectCommand } = await import('@aws-sdk/client-s3');
  // The tag makes sure that this is the object whose size was checked.
  const command = new GetObjectCommand({ Bucket: payload.bucket, Key: payload.key, IfMatch: payload.etag });
  const { Body } = await s3.send(command, { abortSignal }).catch(explainMissing(payload));
  const bytes = await Body?.transformToByteArray().catch((cause) => {
    throw new OnceError('FetchFailed', 'The download of the payload from S3 broke off.', { cause });
  });
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw invalidPointer(payload, 'is not UTF-8 text');
  }
}

function explainMissing(pointer: Pointer): (error: Error) => never {
  return (error) => {
    throw ['NotFound', 'NoSuchKey'].includes(error.name) ? invalidPointer(pointer, 'does not exist') : error;
  };
}

function invalidPointer({ bucket, key }: Pointer, problem: string): OnceError {
  const detail = `Object: s3://${bucket}/${key}`;
  return new OnceError('InvalidMessage', `The S3 object that the body points to ${problem}.`, { detail });
}
