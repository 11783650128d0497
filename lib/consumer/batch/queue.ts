import {
  type BatchResultErrorEntry,
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  GetQueueAttributesCommand,
} from '@aws-sdk/client-sqs';
import type { SQSRecord } from 'aws-lambda';
import { isFifo, MAX_BATCH_ENTRIES } from '../../message/limits.js';
import { MAX_REQUESTS } from '../../support/clients.js';
import { chunks, forEachAtMost } from '../../support/lists.js';
import { type Deadline, waitBriefly } from '../../support/time.js';
import type { Rules } from '../policy/rules.js';
import { warn } from './report.js';
import type { ConsumerSettings } from './settings.js';

/** What a warm instance has learnt of a queue's settings. */
export interface QueueMemory {
  limits?: Pick<Rules, keyof typeof UNKNOWN_LIMITS> & { readonly readAt: number };
}

interface Entry {
  readonly Id: string;
  readonly ReceiptHandle: string;
  readonly VisibilityTimeout?: number;
}

const LIMITS_TRUSTED_MS = 300_000;
const UNKNOWN_LIMITS = { maxReceiveCount: Infinity, queueRetentionSeconds: Infinity, visibilitySeconds: 0 };

/** The queue that a batch came from. No method rejects. */
export class SourceQueue {
  readonly fifo: boolean;
  #reading: Promise<Rules> | undefined;
  readonly #open = new AbortController();

  constructor(
    private readonly settings: ConsumerSettings,
    private readonly url: string,
    private readonly memory: QueueMemory,
    private readonly end: Deadline,
  ) {
    this.fifo = isFifo(url);
  }

  /** With the queue's limits as far as they are known. */
  get rules(): Rules {
    const { maxAttempts, maxWaitSeconds, backoff } = this.settings;
    return { maxAttempts, maxWaitSeconds, backoff, fifo: this.fifo, ...(this.memory.limits ?? UNKNOWN_LIMITS) };
  }

  /** Only a message that fails needs the queue's limits, so they are not asked for sooner. */
  readRules(): Promise<Rules> {
    this.#reading ??= waitBriefly(this.end, this.#readLimits())
      .catch((error) => warn(this.settings, "Could not read the queue's redrive policy and retention", error))
      .then(() => this.rules);
    return this.#reading;
  }

  delete(records: readonly SQSRecord[]): Promise<unknown> {
    return this.#inBatches(
      'Could not delete finished messages; they will come again',
      records.map(({ receiptHandle }) => ({ ReceiptHandle: receiptHandle })),
      (Entries) => this.settings.sqs.send(new DeleteMessageBatchCommand({ QueueUrl: this.url, Entries })),
    );
  }

  delay(delays: readonly (readonly [SQSRecord, seconds: number])[]): Promise<unknown> {
    return this.#inBatches(
      "Could not set a retry's delay; the queue's visibility timeout applies",
      delays.map(([{ receiptHandle }, seconds]) => ({ ReceiptHandle: receiptHandle, VisibilityTimeout: seconds })),
      (Entries) =>
        this.settings.sqs.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: this.url, Entries }), {
          abortSignal: this.#open.signal,
        }),
    );
  }

  /** A delay counts from its request. One that the SDK repeats in a later invocation could outlast the queue's retention. */
  close(): void {
    this.#open.abort(new Error('The invocation ended first.'));
  }

  async #readLimits(): Promise<void> {
    if (Date.now() - (this.memory.limits?.readAt ?? -Infinity) < LIMITS_TRUSTED_MS) return;
    const { Attributes = {} } = await this.settings.sqs.send(
      new GetQueueAttributesCommand({
        QueueUrl: this.url,
        AttributeNames: ['RedrivePolicy', 'MessageRetentionPeriod', 'VisibilityTimeout'],
      }),
    );
    this.memory.limits = {
      maxReceiveCount: Number(JSON.parse(Attributes.RedrivePolicy || '{}').maxReceiveCount) || Infinity,
      queueRetentionSeconds: Number(Attributes.MessageRetentionPeriod) || Infinity,
      visibilitySeconds: Number(Attributes.VisibilityTimeout) || 0,
      readAt: Date.now(),
    };
  }

  /** A failed request only brings a message back at another time, so it is logged and no more. */
  #inBatches(
    warning: string,
    entries: readonly Omit<Entry, 'Id'>[],
    send: (entries: Entry[]) => Promise<{ Failed?: BatchResultErrorEntry[] }>,
  ): Promise<unknown> {
    return forEachAtMost(MAX_REQUESTS, chunks(entries, MAX_BATCH_ENTRIES), async (chunk) => {
      try {
        const [refused] = (await send(chunk.map((entry, at) => ({ Id: String(at), ...entry })))).Failed ?? [];
        if (refused) throw new Error(`${refused.Code}: ${refused.Message}`);
      } catch (error) {
        warn(this.settings, warning, error);
      }
    });
  }
}
