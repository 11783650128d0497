import { createHash, hash } from 'node:crypto';
import { ACCOUNT } from '../identity.js';
import type { PeekedMessage } from '../types.js';

export type MessageAttributes = NonNullable<PeekedMessage['MessageAttributes']>;

/** What a sender supplies. */
export interface Content {
  body: string;
  attributes: MessageAttributes;
  groupId?: string;
  deduplicationId?: string;
  traceHeader?: string;
}

export interface Message extends Content {
  /** Its place in its queue. A move to the dead-letter queue gives it a new one, but keeps its id. */
  serial: number;
  id: string;
  sentAt: number;
  visibleAt: number;
  receiveCount: number;
  firstReceivedAt?: number;
  /** Its latest receive from this queue. */
  receivedAt?: number;
  sequenceNumber?: string;
  sourceQueueArn?: string;
  /** The serials of its neighbours in its FIFO group. */
  previous?: number;
  next?: number;
}

export function describeMessage(message: Message, attributes = message.attributes): Omit<PeekedMessage, 'visibleAt'> {
  const system = Object.entries({
    ApproximateReceiveCount: message.receiveCount,
    SentTimestamp: message.sentAt,
    SenderId: ACCOUNT,
    ApproximateFirstReceiveTimestamp: message.firstReceivedAt,
    SequenceNumber: message.sequenceNumber,
    MessageGroupId: message.groupId,
    MessageDeduplicationId: message.deduplicationId,
    AWSTraceHeader: message.traceHeader,
    DeadLetterQueueSourceArn: message.sourceQueueArn,
  }).filter(([, value]) => value !== undefined);
  const digest = attributesDigest(attributes);
  return {
    MessageId: message.id,
    Body: message.body,
    MD5OfBody: hash('md5', message.body),
    Attributes: Object.fromEntries(system.map(([name, value]) => [name, String(value)])),
    ...(digest && { MessageAttributes: attributes, MD5OfMessageAttributes: digest }),
  };
}

/** SQS's digest: by name, each length-prefixed name and type, a byte for text or binary, and the value. */
export function attributesDigest(attributes: MessageAttributes = {}): string | undefined {
  const entries = Object.entries(attributes).sort(([a], [b]) => (a < b ? -1 : 1));
  if (entries.length === 0) return undefined;
  const digest = createHash('md5');
  const addField = (bytes: Buffer): void => {
    const length = Buffer.alloc(4);
    length.writeUInt32BE(bytes.length);
    digest.update(length).update(bytes);
  };
  for (const [name, { DataType, StringValue, BinaryValue = '' }] of entries) {
    addField(Buffer.from(name));
    addField(Buffer.from(DataType));
    digest.update(Buffer.of(StringValue === undefined ? 2 : 1));
    addField(StringValue === undefined ? Buffer.from(BinaryValue, 'base64') : Buffer.from(StringValue));
  }
  return digest.digest('hex');
}

export function sequenceNumberOf(serial: number): string {
  return `1${String(serial).padStart(19, '0')}`;
}
