import {
  type BatchResultErrorEntry,
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
} from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { MAX_BATCH_ENTRIES } from '../message/limits.js';
import { MAX_REQUESTS } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { chunks } from '../support/lists.js';
import { errorFields, log } from '../support/logger.js';
import type { ConsumerSettings } from './settings.js';
import type { Source } from './source.js';
import type { Settled } from './types.js';

// SQS counts its 12 hours from the receive, which we cannot see, and refuses a request for more than is left.
// A batching window takes up to 300 s of them before we start.
const LONGEST_DELAY_SECONDS = 43_200 - 360;

/**
 * Sets each retry's delay. Without partial responses a batch with retries must throw, so its finished messages are
 * deleted here. A failed call only brings a message back at another time, so it is logged and no more.
 */
export async function acknowledge(
  { sqs, partialResponses, logger, consumer }: ConsumerSettings,
  { queueUrl: QueueUrl }: Source,
  batch: readonly Settled[],
  startedAt: number,
): Promise<void> {
  const retries = batch.filter(({ outcome }) => outcome.kind === 'retried');
  if (retries.length === 0) return;
  const finished = partialResponses ? [] : batch.filter(({ outcome }) => outcome.kind !== 'retried');
  const longest = LONGEST_DELAY_SECONDS - Math.ceil((Date.now() - startedAt) / 1000);
  const limit = pLimit(MAX_REQUESTS);

  async function inBatches(
    message: string,
    all: readonly Settled[],
    send: (chunk: Settled[]) => Promise<{ Failed?: BatchResultErrorEntry[] }>,
  ): Promise<void> {
    await limit.map(chunks(all, MAX_BATCH_ENTRIES), async (chunk) => {
      try {
        const [failure] = (await send(chunk)).Failed ?? [];
        if (failure) throw new Error(`${failure.Code}: ${failure.Message}`);
      } catch (error) {
        log(logger, 'warn', { message, consumer, ...errorFields(toError(error)) });
      }
    });
  }

  await Promise.all([
    inBatches('Could not delete finished messages; they will come again', finished, (chunk) =>
      sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries: chunk.map(entry) })),
    ),
    inBatches("Could not set a retry's delay; the queue's visibility timeout applies", retries, (chunk) => {
      const Entries = chunk.map((retry, at) => ({
        ...entry(retry, at),
        VisibilityTimeout: Math.min('delaySeconds' in retry.outcome ? retry.outcome.delaySeconds : 0, longest),
      }));
      return sqs.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries }));
    }),
  ]);
}

function entry({ record }: Settled, at: number): { Id: string; ReceiptHandle: string } {
  return { Id: String(at), ReceiptHandle: record.receiptHandle };
}
