import type { SQSRecord } from 'aws-lambda';
import { isObject } from '../message/json.js';
import { isFifo } from '../message/limits.js';
import { invalidSetting } from '../support/settings.js';

/** The records of an SQS event, and the queue that they came from. */
export interface Source {
  readonly records: readonly SQSRecord[];
  readonly queueUrl: string;
  readonly fifo: boolean;
}

export function sourceOf(event: unknown, deadLetterQueueUrl: string): Source {
  const records = isObject(event) ? event.Records : undefined;
  if (!Array.isArray(records) || !records.every(isSqsRecord)) {
    throw invalidSetting(
      'The event is not from SQS. Trigger this function with an SQS event source mapping; to consume SNS, EventBridge or S3, deliver to a queue and set `envelope`.',
    );
  }
  const arn = records[0]?.eventSourceARN ?? '';
  if (records.some((record) => record.eventSourceARN !== arn)) {
    throw invalidSetting('The event mixes queues, which Lambda never does. Give each queue an event of its own.');
  }
  // The event has no URL. The DLQ is in the same Region, so the host is one that the deployer chose.
  const [account, name = ''] = arn
    .split(':')
    .slice(4)
    .map((part) => part.trim());
  const queueUrl = new URL(`../${account}/${name}`, deadLetterQueueUrl).href;
  if (queueUrl === deadLetterQueueUrl) {
    throw invalidSetting(`\`deadLetterQueueUrl\` is the queue being consumed, ${name}. Give it a DLQ of its own.`);
  }
  return { records, queueUrl, fifo: isFifo(name) };
}

function isSqsRecord(record: unknown): record is SQSRecord {
  return (
    isObject(record) &&
    record.eventSource === 'aws:sqs' &&
    isObject(record.attributes) &&
    record.body !== undefined &&
    [record.messageId, record.receiptHandle, record.eventSourceARN].every((field) => typeof field === 'string' && field)
  );
}
