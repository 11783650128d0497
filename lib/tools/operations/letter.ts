import type { Message } from '@aws-sdk/client-sqs';
import {
  type Attribute,
  attributeValue,
  FAILURE_ATTRIBUTE,
  FIRST_SENT_ATTRIBUTE,
  unfold,
} from '../../message/attributes.js';
import type { Failure, Letter } from '../../message/dead-letter.js';
import { transportIdOf } from '../../message/envelopes.js';
import { MAX_MESSAGE_BYTES, messageBytes } from '../../message/limits.js';
import { isTime, readFailure } from './failure.js';

/** A message in a DLQ, whoever put it there. Times are ISO 8601. */
export interface DeadLetter extends Letter {
  /** SQS's id of the copy in the DLQ. */
  readonly id: string;
  /** The consumer's reason, or `RedrivePolicy`, `NewerFormat` or `Unknown`. */
  readonly reason: string;
  readonly error: string;
  /** SQS's own timestamp. The redrive policy of a standard queue leaves it at the time of the send. */
  readonly sentAt: string;
  /** The earliest time that anything gives, since an age that is too low could apply a message twice. */
  readonly firstSentAt: string;
  /** An ARN that may come from the message's content. Confirm it before sending there. */
  readonly claimedSource?: string;
  readonly failure?: Failure;
}

export const NEWER_FORMAT = 'NewerFormat';
// More than the longest `once.failure`. A consumer leaves that off where it does not fit.
const ROOM_FOR_FAILURE = 16 * 1024;

export function toDeadLetter({ MessageId = '', Body = '', Attributes = {}, ...message }: Message): DeadLetter {
  const attributes = attributesOf(message);
  const read = readFailure(attributeValue(attributes, FAILURE_ATTRIBUTE));
  const failure = read === 'newer-format' ? undefined : read;
  const sentAt = Number(Attributes.SentTimestamp);
  const claimedTimes = [failure?.firstSentAt, attributeValue(attributes, FIRST_SENT_ATTRIBUTE)].filter(isTime);
  // The redrive policy of a FIFO queue restarts `SentTimestamp`.
  const firstReceivedAt = Number(Attributes.ApproximateFirstReceiveTimestamp ?? sentAt);
  return {
    id: MessageId,
    ...causeOf(read, Attributes.DeadLetterQueueSourceArn !== undefined, messageBytes(Body, attributes)),
    sentAt: new Date(sentAt).toISOString(),
    firstSentAt: new Date(Math.min(sentAt, firstReceivedAt, ...claimedTimes.map(Date.parse))).toISOString(),
    claimedSource: Attributes.DeadLetterQueueSourceArn ?? failure?.sourceQueue,
    transportId: transportIdOf(MessageId, Body, attributes),
    groupId: Attributes.MessageGroupId,
    traceHeader: Attributes.AWSTraceHeader,
    body: Body,
    attributes,
    failure,
  };
}

function attributesOf({ MessageAttributes = {} }: Message): Attribute[] {
  return unfold(
    Object.entries(MessageAttributes).map(([name, { DataType = 'String', StringValue, BinaryValue }]) => ({
      name,
      type: DataType,
      value: StringValue ?? Buffer.from(BinaryValue ?? []).toString('base64'),
    })),
  );
}

function causeOf(
  failure: ReturnType<typeof readFailure>,
  movedByPolicy: boolean,
  bytes: number,
): { reason: string; error: string } {
  if (failure === 'newer-format') return { reason: NEWER_FORMAT, error: 'Written by a newer sqs-once' };
  // AWS's redrive keeps `once.failure`, so on a message that the policy moved it tells of an earlier trip.
  if (movedByPolicy) return { reason: 'RedrivePolicy', error: 'Received too often; look for a crash or timeout' };
  if (!failure) {
    const hadRoom = bytes + ROOM_FOR_FAILURE < MAX_MESSAGE_BYTES;
    const error = hadRoom ? 'Sent here with no readable reason' : "Too large to carry a reason; see the function's log";
    return { reason: 'Unknown', error };
  }
  const { reason, errorName, errorMessage } = failure;
  return { reason, error: errorName === reason ? errorMessage : `${errorName}: ${errorMessage}` };
}
