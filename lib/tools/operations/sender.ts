import { setTimeout } from 'node:timers/promises';
import { SendMessageBatchCommand, type SQSClient, SQSServiceException } from '@aws-sdk/client-sqs';
import type { Attribute } from '../../message/attributes.js';
import { hop, type Letter } from '../../message/dead-letter.js';
import { MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, messageBytes } from '../../message/limits.js';
import { chunks } from '../../support/lists.js';

export interface Parcel {
  readonly letter: Letter;
  readonly attributes: readonly Attribute[];
  readonly queueUrl: string;
}

// One entry can fail a whole call in these ways. Anything else, such as a missing permission, fails them all.
const ENTRY_FAULT = /InvalidParameter|MissingParameter|InvalidMessageContents|InvalidAttribute|BatchRequestTooLong/;

/** Sends an operator's messages in batches, at no more than `rate` a second. */
export class Sender {
  #nextTurn = 0;

  constructor(
    private readonly sqs: SQSClient,
    private readonly rate = Number.POSITIVE_INFINITY,
    private readonly signal?: AbortSignal,
  ) {}

  /**
   * Tells `settled` of each parcel as soon as SQS has taken or refused it. The parcels are for one queue and may
   * overtake each other, so pass one of a FIFO group at a time.
   */
  async send<P extends Parcel>(parcels: readonly P[], settled: (parcel: P, refusal?: string) => void): Promise<void> {
    const size = Math.min(MAX_BATCH_ENTRIES, Math.ceil(this.rate));
    const bytesOf = ({ letter, attributes }: P): number => messageBytes(letter.body, attributes);
    for (const batch of chunks(parcels, size, MAX_MESSAGE_BYTES, bytesOf)) {
      await this.#waitForTurn(batch.length);
      const refusals = await this.#sendBatch(batch);
      for (const [index, parcel] of batch.entries()) settled(parcel, refusals[index]);
    }
  }

  async #waitForTurn(count: number): Promise<void> {
    this.signal?.throwIfAborted();
    const now = performance.now();
    const turn = Math.max(now, this.#nextTurn);
    this.#nextTurn = turn + (count * 1000) / this.rate;
    if (turn > now) await setTimeout(turn - now, undefined, { signal: this.signal });
  }

  async #sendBatch(batch: readonly Parcel[]): Promise<(string | undefined)[]> {
    const Entries = batch.map(({ letter, attributes, queueUrl }, index) => ({
      Id: String(index),
      ...hop(letter, attributes, queueUrl),
    }));
    try {
      const command = new SendMessageBatchCommand({ QueueUrl: batch[0]?.queueUrl, Entries });
      const { Successful = [], Failed = [] } = await this.sqs.send(command);
      return Entries.map(({ Id }) => {
        if (Successful.some((entry) => entry.Id === Id)) return undefined;
        const { Code = 'Unconfirmed', Message } = Failed.find((entry) => entry.Id === Id) ?? {};
        return sendFailed(Code, Message);
      });
    } catch (error) {
      if (!(error instanceof SQSServiceException && ENTRY_FAULT.test(error.name))) throw error;
      if (batch.length === 1) return [sendFailed(error.name, error.message)];
      return (await Promise.all(batch.map((parcel) => this.#sendBatch([parcel])))).flat();
    }
  }
}

function sendFailed(code: string, message: string | undefined): string {
  return `The send failed: ${code}${message ? `: ${message}` : ''}`;
}
