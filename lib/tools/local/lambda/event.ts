import type { SQSEvent, SQSRecord } from 'aws-lambda';
import { orRefusal } from '../errors.js';
import { REGION } from '../identity.js';
import { describeMessage, type Message } from '../sqs/message.js';
import type { Queue } from '../sqs/queue.js';
import { findQueue, queueAt } from '../sqs/queue-operations.js';
import { deleteByHandle, receiptHandleOf, take } from '../sqs/receive.js';
import type { InvocationOutcome, PollerOptions, Wire } from '../types.js';
import type { World } from '../world.js';

export const MAX_PAYLOAD_BYTES = 6 * 1024 * 1024;

export function receiveEvent(
  world: World,
  { queueUrl, batchSize = 10 }: Pick<PollerOptions, 'queueUrl' | 'batchSize'>,
): SQSEvent | undefined {
  const queue = findQueue(world, queueUrl);
  const now = world.clock.now();
  const Records: SQSRecord[] = [];
  let bytes = JSON.stringify({ Records }).length;
  take(world, queue, {
    limit: batchSize,
    visibilitySeconds: Number(queue.attributes.VisibilityTimeout),
    fits(message) {
      const received = { receiveCount: message.receiveCount + 1, firstReceivedAt: message.firstReceivedAt ?? now };
      const record = toRecord(queue, { ...message, ...received });
      bytes += Buffer.byteLength(JSON.stringify(record)) + 1;
      if (bytes > MAX_PAYLOAD_BYTES) return false;
      Records.push(record);
      return true;
    },
  });
  return Records.length > 0 ? { Records } : undefined;
}

function toRecord(queue: Queue, message: Message): SQSRecord {
  const { Attributes, MD5OfBody, MD5OfMessageAttributes } = describeMessage(message);
  const attributes = Object.entries(message.attributes).map(([name, { DataType, StringValue, BinaryValue }]) => [
    name,
    {
      ...(StringValue === undefined ? { binaryValue: BinaryValue } : { stringValue: StringValue }),
      stringListValues: [],
      binaryListValues: [],
      dataType: DataType,
    },
  ]);
  return {
    messageId: message.id,
    receiptHandle: receiptHandleOf(queue, message),
    body: message.body,
    attributes: Attributes as unknown as SQSRecord['attributes'],
    messageAttributes: Object.fromEntries(attributes),
    ...(MD5OfMessageAttributes && { md5OfMessageAttributes: MD5OfMessageAttributes }),
    md5OfBody: MD5OfBody,
    eventSource: 'aws:sqs',
    eventSourceARN: queue.arn,
    awsRegion: REGION,
  };
}

export function settleEvent(
  world: World,
  event: SQSEvent,
  outcome: InvocationOutcome,
  { reportBatchItemFailures = false }: Pick<PollerOptions, 'reportBatchItemFailures'>,
): string[] {
  if ('error' in outcome) return [];
  const finished = reportBatchItemFailures ? unreported(event.Records, outcome.response) : event.Records;
  return finished
    .filter(({ eventSourceARN, receiptHandle }) => {
      const queue = queueAt(world, eventSourceARN);
      return queue && orRefusal(() => deleteByHandle(world, queue, receiptHandle)) === true;
    })
    .map(({ messageId }) => messageId);
}

/** A response without the list reports no failure; a list with anything wrong in it fails every record. */
function unreported(records: SQSRecord[], response: unknown): SQSRecord[] {
  const failures = (response as Wire | null | undefined)?.batchItemFailures ?? [];
  if (!Array.isArray(failures)) return [];
  const known = new Set(records.map(({ messageId }) => messageId));
  const failed = new Set(failures.map((failure) => failure?.itemIdentifier));
  return [...failed].every((id) => known.has(id)) ? records.filter(({ messageId }) => !failed.has(messageId)) : [];
}
