import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { marshall, unmarshall } from '@aws-sdk/util-dynamodb';
import type { Attribute } from '../message/attributes.js';
import { OnceError } from '../support/errors.js';
import { OUTBOX_QUEUE, shardOf } from './keys.js';

export const FORMAT_VERSION = 1;
export const DEFAULT_RETENTION_SECONDS = 60 * 86_400;

export type Item = Record<string, AttributeValue>;

/** Where `tx.publish` sends. `maxBytes` is the destination's own size limit, if it is not the service's default. */
export type Destination =
  | { readonly queueUrl: string; readonly maxBytes?: number }
  | { readonly topicArn: string; readonly maxBytes?: number }
  | { readonly eventBusName: string; readonly source: string; readonly detailType: string };

/** Ready to send: the body is final and the destination resolved, so the sweeper needs no settings. */
export interface OutgoingMessage {
  readonly id: string;
  readonly destinationName: string;
  readonly destination: Destination;
  readonly body: string;
  readonly attributes: readonly Attribute[];
  readonly groupId?: string;
  readonly delaySeconds?: number;
}

/** Times are epoch milliseconds, but for `expiresAt`, which DynamoDB reads as seconds. */
export interface StoredRecord {
  readonly pk: string;
  readonly v: number;
  readonly createdAt: number;
  readonly retentionSeconds: number;
  readonly expiresAt?: number;
  readonly fingerprint?: string;
  /** Random for each write, so that a writer whose reply was lost can tell its own record from a rival's. */
  readonly writeId?: string;
  /** What is still to be sent. */
  readonly outbox?: readonly OutgoingMessage[];
  readonly dueShard?: string;
  readonly dueAt?: number;
  /** Sweeps of an outbox, checks of a half message, or failed attempts of a FIFO message. */
  readonly tries?: number;
  readonly lastError?: string;
  readonly state?: 'prepared' | 'parked' | 'committed' | 'rolled-back';
  /** A half message that has not been committed. */
  readonly half?: { readonly id: string; readonly json: boolean; readonly message: OutgoingMessage };
}

export interface RecordIdentity {
  readonly pk: string;
  readonly fingerprint?: string;
  readonly retentionSeconds: number;
}

// Long enough for the committing process to send first, so that the sweeper rarely doubles it.
const OVERDUE_AFTER_MS = 30_000;

export function expiry(retentionSeconds: number): number {
  return Math.ceil(Date.now() / 1000) + retentionSeconds;
}

export function newRecord(
  { pk, fingerprint, retentionSeconds }: RecordIdentity,
  writeId: string = crypto.randomUUID(),
): StoredRecord {
  return { pk, v: FORMAT_VERSION, fingerprint, retentionSeconds, createdAt: Date.now(), writeId };
}

/** A record with unsent messages is in the `due` index and has no expiry. */
export function committedRecord(
  identity: RecordIdentity,
  outbox: readonly OutgoingMessage[],
  writeId?: string,
): StoredRecord {
  const record = newRecord(identity, writeId);
  if (outbox.length === 0) return { expiresAt: expiry(record.retentionSeconds), ...record };
  return { outbox, dueShard: shardOf(OUTBOX_QUEUE, record.pk), dueAt: record.createdAt + OVERDUE_AFTER_MS, ...record };
}

export function encode(values: object): Item {
  return marshall(values, { removeUndefinedValues: true });
}

export function decodeRecord(item: Item): StoredRecord {
  if (item.v?.N === String(FORMAT_VERSION)) return unmarshall(item) as StoredRecord;
  throw new OnceError(
    'UnknownFormat',
    `Store item ${item.pk?.S} has format version ${item.v?.N ?? 'none'}, and this release reads ${FORMAT_VERSION}. Upgrade sqs-once.`,
  );
}
