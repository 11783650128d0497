import { hash } from 'node:crypto';
import { type Pointer, pointerIn, pointerText } from '../../message/payloads.js';
import type { LocalAws } from '../local/index.js';

export const PAYLOAD_BUCKET = 'payloads';

/** Stores a body as AWS's extended clients do, and resolves to the pointer that is sent in its place. */
export async function storePayload(aws: LocalAws, text: string): Promise<string> {
  // Not a random key, so that each run of a crash test makes the same requests.
  const pointer = { bucket: PAYLOAD_BUCKET, key: hash('md5', text) };
  const Body = Buffer.from(text).toString('base64');
  await aws.call('s3', 'PutObject', { Bucket: pointer.bucket, Key: pointer.key, Body }).catch((cause) => {
    throw new Error('The message is over the 1 MiB that SQS takes. Start the harness with `payloads: true`.', {
      cause,
    });
  });
  return pointerText(pointer);
}

/** Undefined if the body is no pointer, or points to nothing. */
export function payloadBehind(aws: LocalAws, body: unknown): string | undefined {
  let pointer: Pointer | undefined;
  try {
    pointer = pointerIn(body);
  } catch {
    // A broken pointer is shown as it came.
  }
  return pointer && aws.peekObject(pointer.bucket, pointer.key)?.toString();
}
