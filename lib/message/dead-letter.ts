import type { SendMessageRequest } from '@aws-sdk/client-sqs';
import {
  type Attribute,
  FAILURE_ATTRIBUTE,
  FIRST_SENT_ATTRIBUTE,
  fold,
  ID_ATTRIBUTE,
  sendersAttributes,
  textAttribute,
  toSdkAttributes,
} from './attributes.js';
import type { FingerprintParts } from './fingerprint.js';
import { isFifo, MAX_MESSAGE_BYTES, messageBytes, sendableJson } from './limits.js';

export const FAILURE_VERSION = 1;

export type Reason =
  | 'AttemptsExhausted'
  | 'ConditionFailed'
  | 'InvalidMessage'
  | 'InvalidTransaction'
  | 'KeyReused'
  | 'PermanentError'
  | 'UnknownType';

/** The JSON in a dead letter's `once.failure` attribute. Times are ISO 8601. */
export interface Failure {
  readonly v: number;
  readonly reason: Reason;
  readonly errorName: string;
  readonly errorMessage: string;
  readonly attempts: number;
  readonly consumer: string;
  /** For people; a long key is cut short. `store.pk` is exact. */
  readonly key?: string;
  /** The type that `byType` found. */
  readonly type?: string;
  /** The queue's ARN. */
  readonly sourceQueue: string;
  readonly firstSentAt: string;
  readonly failedAt: string;
  readonly requestId: string;
  /** What tells whether the key has been committed since, and for how long a redrive is safe. */
  readonly store: {
    readonly tableName: string;
    readonly retentionSeconds: number;
    readonly pk?: string;
    readonly fingerprint?: string;
    readonly parts?: FingerprintParts;
  };
}

/** What a message keeps on every trip between its queue and the DLQ. */
export interface Letter {
  readonly transportId: string;
  readonly body: string;
  /** Unfolded. */
  readonly attributes: readonly Attribute[];
  readonly groupId?: string;
  readonly traceHeader?: string;
}

/** With the failure if it fits, else with the id alone, else nothing. */
export function deadLetterAttributes(letter: Letter, failure: Failure): Attribute[] | undefined {
  const complete = withOurs(letter, textAttribute(FAILURE_ATTRIBUTE, sendableJson(JSON.stringify(failure))));
  return [complete, withOurs(letter)].find((attributes) => messageBytes(letter.body, attributes) <= MAX_MESSAGE_BYTES);
}

/** A redrive restarts SQS's clock. The first-sent time rides along, so that the next redrive knows the true age. */
export function redriveAttributes(letter: Letter, firstSentAt: string): Attribute[] {
  return withOurs(letter, textAttribute(FIRST_SENT_ATTRIBUTE, firstSentAt));
}

function withOurs(letter: Letter, ...more: Attribute[]): Attribute[] {
  return fold(sendersAttributes(letter.attributes), [textAttribute(ID_ATTRIBUTE, letter.transportId), ...more]);
}

/** The deduplication id is fresh: SQS accepts and drops one that it saw in the last five minutes. */
export function resendRequest(
  letter: Letter,
  attributes: readonly Attribute[],
  queueUrl: string,
): Omit<SendMessageRequest, 'QueueUrl'> {
  const { body, groupId, traceHeader } = letter;
  const fifo = isFifo(queueUrl);
  return {
    MessageBody: body,
    MessageAttributes: toSdkAttributes(attributes),
    MessageGroupId: groupId ?? (fifo ? crypto.randomUUID() : undefined),
    MessageDeduplicationId: fifo ? crypto.randomUUID() : undefined,
    MessageSystemAttributes: traceHeader
      ? { AWSTraceHeader: { DataType: 'String', StringValue: traceHeader } }
      : undefined,
  };
}
