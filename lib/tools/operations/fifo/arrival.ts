import type { Message } from '@aws-sdk/client-sqs';
import { digest } from '../../../message/fingerprint.js';

/**
 * What SQS says of a message's arrival in the DLQ. A copy at the back of its FIFO group carries this in its
 * deduplication id, which takes no attribute, adds no byte and is gone once the message leaves the DLQ.
 */
export interface Arrival {
  readonly id: string;
  /** Times are epoch milliseconds. */
  readonly sentAt: number;
  /** The message was first sent no later than this. */
  readonly firstSentAt: number;
  readonly sequence: string;
  /** Set if the redrive policy moved it. */
  readonly policy?: { readonly sourceDigest: string; readonly receives: number };
  /** Of a copy: the run that made it. */
  readonly copiedBy?: string;
}

const COPY_ID = /^once~(\w+)\.\w+~([^~]+)~([\da-z]{1,9})~([\da-z]{1,9})~(\d*)~([\w-]*)~(\w*)$/;
const RADIX = 36;

export function sourceDigestOf(queueArn: string): string {
  return digest(queueArn).slice(0, 8);
}

export function arrivalOf({ MessageId = '', Attributes = {} }: Message): Arrival {
  const { SentTimestamp, DeadLetterQueueSourceArn: source } = Attributes;
  const [, run, id = '', sentAt = '', firstSentAt = '', sequence = '', sourceDigest, receives = ''] =
    COPY_ID.exec(Attributes.MessageDeduplicationId ?? '') ?? [];
  if (run && !source) {
    return {
      id,
      sentAt: Number.parseInt(sentAt, RADIX),
      firstSentAt: Number.parseInt(firstSentAt, RADIX),
      sequence,
      policy: sourceDigest ? { sourceDigest, receives: Number.parseInt(receives, RADIX) } : undefined,
      copiedBy: run,
    };
  }
  return {
    id: MessageId,
    sentAt: Number(SentTimestamp),
    // The redrive policy of a FIFO queue restarts `SentTimestamp`.
    firstSentAt: Math.min(Number(SentTimestamp), Number(Attributes.ApproximateFirstReceiveTimestamp ?? SentTimestamp)),
    sequence: Attributes.SequenceNumber ?? '',
    policy: source
      ? { sourceDigest: sourceDigestOf(source), receives: Number(Attributes.ApproximateReceiveCount) - 1 }
      : undefined,
  };
}

/** `serial` must differ for each copy of a run: SQS accepts and drops a deduplication id that it has just seen. */
export function copyId({ id, sentAt, firstSentAt, sequence, policy }: Arrival, run: string, serial: number): string {
  const short = (value: number | undefined): string => value?.toString(RADIX) ?? '';
  const fields = [id, short(sentAt), short(firstSentAt), sequence];
  return ['once', `${run}.${short(serial)}`, ...fields, policy?.sourceDigest, short(policy?.receives)].join('~');
}
