import { fold, ID_ATTRIBUTE, textAttribute } from '../message/attributes.js';
import { digest } from '../message/fingerprint.js';
import { pointerText, SIZE_ATTRIBUTES } from '../message/payloads.js';
import type { OutgoingMessage, StoredPayload } from '../store/outgoing-message.js';
import { type Clients, defaultS3 } from '../support/clients.js';

/** The bucket's lifecycle keeps what is under `waiting` for 400 days longer than the rest. */
export const PAYLOAD_PREFIXES = { messages: 'sqs-once/messages/', waiting: 'sqs-once/waiting/' } as const;

const DAY_MS = 86_400_000;
const WAITING_DAYS = 400;

export type PointerMessage = OutgoingMessage & { readonly payload: StoredPayload };

/** The message as it is sent once its body is in S3. The key holds the body's digest, so no other body overwrites it. */
export function asPointer(message: OutgoingMessage, bucket: string, waits: boolean): PointerMessage {
  const { id, body, attributes } = message;
  const key = `${waits ? PAYLOAD_PREFIXES.waiting : PAYLOAD_PREFIXES.messages}${id}/${digest(body)}`;
  const size = { name: SIZE_ATTRIBUTES[0], type: 'Number', value: String(Buffer.byteLength(body)) };
  const senders = attributes.filter(({ name }) => name !== size.name);
  return {
    ...message,
    body: pointerText({ bucket, key }),
    // The id needs its place among the ten, but is added on each send.
    attributes: fold(senders, [size, textAttribute(ID_ATTRIBUTE, id)]).slice(0, -1),
    payload: { bucket, key, storedAt: Date.now() },
  };
}

export async function uploadPayload(clients: Clients, { bucket, key }: StoredPayload, body: string): Promise<void> {
  const { PutObjectCommand } = await import('@aws-sdk/client-s3');
  const s3 = clients.s3 ?? (await defaultS3());
  await s3.send(new PutObjectCommand({ Bucket: bucket, Key: key, Body: Buffer.from(body) }));
}

/** True once the wait in the outbox has begun to use up the life that the object needs after the send. */
export function needsRenewal(message: OutgoingMessage): message is PointerMessage {
  if (!message.payload) return false;
  const days = 1 + (message.payload.key.startsWith(PAYLOAD_PREFIXES.waiting) ? WAITING_DAYS : 0);
  return Date.now() - message.payload.storedAt > days * DAY_MS;
}

/** Copies the object onto itself, which restarts its lifecycle. */
export async function renewPayload(clients: Clients, message: PointerMessage): Promise<PointerMessage> {
  const { CopyObjectCommand } = await import('@aws-sdk/client-s3');
  const s3 = clients.s3 ?? (await defaultS3());
  const { bucket, key } = message.payload;
  const storedAt = Date.now();
  await s3.send(
    new CopyObjectCommand({
      Bucket: bucket,
      Key: key,
      CopySource: `${bucket}/${key}`,
      MetadataDirective: 'REPLACE',
      // Copying these would need permissions of their own, and we write neither.
      TaggingDirective: 'REPLACE',
      AnnotationDirective: 'EXCLUDE',
    }),
  );
  return { ...message, payload: { bucket, key, storedAt } };
}
