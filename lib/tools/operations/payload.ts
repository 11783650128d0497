import { type DeadLetter, notificationIn, pointerOf, ROOM_FOR_FAILURE } from '../../keeper/letter.js';
import { digest } from '../../message/fingerprint.js';
import { isObject, parseIfJson, stringifyJson } from '../../message/json.js';
import { forbiddenCharacter, messageBytes } from '../../message/limits.js';
import {
  checkBucket,
  downloadPayload,
  findPayload,
  MAX_PAYLOAD_BYTES,
  type Pointer,
  pointerText,
  SIZE_ATTRIBUTES,
} from '../../message/payloads.js';
import type { DlqAccess, PayloadAccess } from './access.js';
import { type Problem, problemOf, Unsendable } from './problems.js';
import type { Queue } from './queue.js';

/** What an S3 object holds, or why it cannot be shown. */
export type PayloadText = { readonly text: string } | { readonly problem: Problem };

export interface Edited {
  readonly letter: DeadLetter;
  /** Writes the object that `letter` points to. Call it before the send. */
  readonly upload?: () => Promise<void>;
}

export function locationOf({ bucket, key }: Pointer): string {
  return `s3://${bucket}/${key}`;
}

/** It never rejects, since the rest of a dead letter is worth showing without its payload. */
export async function readPayload(access: DlqAccess, pointer: Pointer): Promise<PayloadText> {
  try {
    const s3 = await clientFor(access, pointer);
    return { text: await downloadPayload(s3, await findPayload(s3, pointer)) };
  } catch (error) {
    return { problem: readProblem(error) };
  }
}

/** S3 answers a HEAD request without a body, so its error has only a status. */
function readProblem(error: unknown): Problem {
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
  if (status === undefined) return problemOf(error);
  const denied = 'S3 denied the read. Your role lacks s3:GetObject, or the object is gone and it lacks s3:ListBucket.';
  return { text: status === 403 ? denied : `S3 answered the read with status ${status}.` };
}

/** A message never chooses what we read or write with the operator's rights. */
function clientFor({ payloads }: DlqAccess, pointer: Pointer): ReturnType<PayloadAccess['s3']> {
  if (!payloads?.buckets.includes(pointer.bucket)) {
    const text = `The message points into ${pointer.bucket}, which is not one of the consumer's payload buckets.`;
    throw new Unsendable(text, 'bucket-not-named');
  }
  try {
    checkBucket(pointer, payloads.buckets);
  } catch {
    throw new Unsendable('The message points to a key that could lead out of its bucket.');
  }
  return payloads.s3();
}

/**
 * Gives a dead letter a new body or, if it points to S3, a new payload. That travels in the message if it fits, and else
 * in a new object beside the old one. The old one is never changed, since other messages may point to it.
 */
export async function edit(access: DlqAccess, letter: DeadLetter, text: string, destination: Queue): Promise<Edited> {
  if (text === letter.body) return { letter };
  const old = pointerOf(letter.body);
  if (!old) {
    checkStillJson(letter.body, text);
    return { letter: { ...letter, body: text } };
  }
  if (pointerOf(text)) throw new Unsendable('The new body is a pointer to S3. Give the payload itself.');
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_PAYLOAD_BYTES) throw new Unsendable('The new payload is larger than the limit of 25 MB.');
  // A payload that is gone can still be replaced.
  const was = await readPayload(access, old);
  if ('text' in was) {
    if (was.text === text) return { letter };
    checkStillJson(was.text, text);
  }

  const inline = withContent(letter, text, undefined);
  const room = Math.max(destination.maxBytes - ROOM_FOR_FAILURE, destination.maxBytes / 2);
  if (messageBytes(inline.body, inline.attributes) <= room && !forbiddenCharacter(inline.body))
    return { letter: inline };

  // The folder stays, since a grant or a lifecycle rule may go by it. The same edit gives the same name, and so the same version.
  const name = digest(digest(letter.transportId) + text);
  const pointer = { bucket: old.bucket, key: old.key.slice(0, old.key.lastIndexOf('/') + 1) + name };
  const s3 = await clientFor(access, pointer);
  async function upload(): Promise<void> {
    const { PutObjectCommand } = await import('@aws-sdk/client-s3');
    await s3.send(new PutObjectCommand({ Bucket: pointer.bucket, Key: pointer.key, Body: text })).catch((error) => {
      const { text: said, cause } = problemOf(error);
      throw new Unsendable(`The new payload could not be written to ${pointer.bucket}. ${said}`, cause);
    });
  }
  return { letter: withContent(letter, pointerText(pointer), bytes), upload };
}

function checkStillJson(old: string, text: string): void {
  if (parseIfJson(text) === undefined && parseIfJson(old) !== undefined) {
    throw new Unsendable('The old body is JSON and the new one is not.');
  }
}

/** AWS's extended clients take a message with a size attribute for a pointer, so without `payloadBytes` that goes. */
function withContent(letter: DeadLetter, content: string, payloadBytes: number | undefined): DeadLetter {
  const attributes = letter.attributes.flatMap((attribute) => {
    if (!SIZE_ATTRIBUTES.some((name) => name === attribute.name)) return attribute;
    return payloadBytes === undefined ? [] : { ...attribute, value: String(payloadBytes) };
  });
  const notification = notificationIn(letter.body);
  if (!notification) return { ...letter, body: content, attributes };

  const inner = isObject(notification.MessageAttributes) ? notification.MessageAttributes : {};
  for (const name of SIZE_ATTRIBUTES.filter((size) => size in inner)) {
    inner[name] = payloadBytes === undefined ? undefined : { Type: 'Number', Value: String(payloadBytes) };
  }
  return { ...letter, body: stringifyJson({ ...notification, Message: content }) as string, attributes };
}
