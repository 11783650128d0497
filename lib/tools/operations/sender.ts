import { setTimeout } from 'node:timers/promises';
import { SendMessageBatchCommand, type SQSClient } from '@aws-sdk/client-sqs';
import type { Attribute } from '../../message/attributes.js';
import { type EntryErrors, entryErrors, sendOrSplit } from '../../message/batch-call.js';
import { type Letter, resendRequest } from '../../message/dead-letter.js';
import { MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, messageBytes } from '../../message/limits.js';
import { withoutLineage } from '../../outbox/carried.js';
import { chunks } from '../../support/lists.js';

export interface SendRequest {
  readonly letter: Letter;
  readonly attributes: readonly Attribute[];
  readonly queueUrl: string;
}

/** Sends an operator's messages in batches, at no more than `rate` a second. */
export class Sender {
  #nextTurn = 0;

  constructor(
    private readonly sqs: SQSClient,
    private readonly rate = Number.POSITIVE_INFINITY,
    private readonly signal?: AbortSignal,
  ) {}

  /**
   * Tells `settled` of each request as soon as SQS has taken or refused it. The requests are for one queue and may
   * overtake each other, so pass one of a FIFO group at a time.
   */
  async send<P extends SendRequest>(
    requests: readonly P[],
    settled: (request: P, reply: { error?: string; messageId?: string }) => void,
  ): Promise<void> {
    const size = Math.min(MAX_BATCH_ENTRIES, Math.ceil(this.rate));
    const bytesOf = ({ letter, attributes }: P): number => messageBytes(letter.body, attributes);
    for (const batch of chunks(requests, size, MAX_MESSAGE_BYTES, bytesOf)) {
      await this.#waitForTurn(batch.length);
      const messageIds = new Map<SendRequest | undefined, string | undefined>();
      const errors = await sendOrSplit(batch, (some) => this.#sendBatch(some, messageIds));
      for (const [index, request] of batch.entries()) {
        settled(request, {
          error: errors[index] && `The send failed: ${errors[index]}`,
          messageId: messageIds.get(request),
        });
      }
    }
  }

  async #waitForTurn(count: number): Promise<void> {
    this.signal?.throwIfAborted();
    const now = performance.now();
    const turn = Math.max(now, this.#nextTurn);
    this.#nextTurn = turn + (count * 1000) / this.rate;
    if (turn > now) await setTimeout(turn - now, undefined, { signal: this.signal });
  }

  async #sendBatch(
    batch: readonly SendRequest[],
    messageIds: Map<SendRequest | undefined, string | undefined>,
  ): Promise<EntryErrors> {
    const Entries = batch.map(({ letter, attributes, queueUrl }, index) => {
      // Lambda drops a message whose `Lineage` count says that it is in a loop. An operator's send starts a new count.
      const traceHeader = letter.traceHeader && withoutLineage(letter.traceHeader);
      return { Id: String(index), ...resendRequest({ ...letter, traceHeader }, attributes, queueUrl) };
    });
    const command = new SendMessageBatchCommand({ QueueUrl: batch[0]?.queueUrl, Entries });
    const reply = await this.sqs.send(command);
    for (const { Id, MessageId } of reply.Successful ?? []) messageIds.set(batch[Number(Id)], MessageId);
    return entryErrors(batch, reply);
  }
}
