import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { attributeValue, FIRST_SENT_ATTRIBUTE } from '../message/attributes.js';
import {
  deadLetterAttributes,
  FAILURE_VERSION,
  type Failure,
  type Letter,
  type Reason,
  resendRequest,
} from '../message/dead-letter.js';
import { clip, OnceError } from '../support/errors.js';
import { attributesOf, sentAtOf, transportId } from './message.js';
import { bodyText } from './parsed-body.js';
import type { Batch, Delivery } from './types.js';

interface Cause {
  readonly reason: Reason;
  readonly error: Error;
}

/** Resolves once the copy is in the DLQ. */
export async function sendDeadLetter(batch: Batch, delivery: Delivery, attempt: number, cause: Cause): Promise<void> {
  const { sqs, deadLetterQueueUrl } = batch.settings;
  const { record } = delivery;
  const letter: Letter = {
    transportId: transportId({ record }),
    body: bodyText(record),
    attributes: attributesOf(record),
    groupId: record.attributes.MessageGroupId,
    traceHeader: record.attributes.AWSTraceHeader,
  };
  const attributes = deadLetterAttributes(letter, failureOf(batch, delivery, letter, attempt, cause));
  if (!attributes) throw leftToPolicy('is too large for any addition');
  await sqs.send(
    new SendMessageCommand({ QueueUrl: deadLetterQueueUrl, ...resendRequest(letter, attributes, deadLetterQueueUrl) }),
  );
}

function failureOf(
  { settings, context }: Batch,
  delivery: Delivery,
  letter: Letter,
  attempt: number,
  { reason, error }: Cause,
): Failure {
  const { record, reading } = delivery;
  const { key, type, pk, fingerprint, parts } = reading.label;
  const beforeRedrive = Date.parse(attributeValue(letter.attributes, FIRST_SENT_ATTRIBUTE) ?? '');
  return {
    v: FAILURE_VERSION,
    reason,
    errorName: clip(String(error.name), 100),
    errorMessage: clip(error instanceof OnceError ? error.fullText() : String(error.message), 2000),
    attempts: attempt,
    consumer: settings.consumer,
    key: key && clip(key, 256),
    type,
    sourceQueue: record.eventSourceARN,
    firstSentAt: new Date(beforeRedrive || sentAtOf(record)).toISOString(),
    failedAt: new Date(Date.now()).toISOString(),
    requestId: context.awsRequestId,
    store: {
      tableName: settings.store.tableName,
      retentionSeconds: settings.retentionSeconds,
      pk,
      fingerprint,
      parts,
    },
  };
}

function leftToPolicy(problem: string): OnceError {
  return new OnceError('SendFailed', `The message ${problem}, so the queue's redrive policy will move it as it is.`);
}
