import { randomBytes } from 'node:crypto';
import { type Message, SendMessageBatchCommand, type SQSClient } from '@aws-sdk/client-sqs';
import { entryErrors } from '../../../message/batch-call.js';
import { resendRequest } from '../../../message/dead-letter.js';
import { MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, messageBytes } from '../../../message/limits.js';
import { chunks } from '../../../support/lists.js';
import { attributesAsSent, type DeadLetter } from '../letter.js';
import type { Queue } from '../queue.js';
import type { Received } from '../scan.js';
import { arrivalOf, copyId } from './arrival.js';

/** Moves dead letters to the back of their FIFO group, which is the only way to see what is behind them. */
export class Requeue {
  readonly #run = randomBytes(4).toString('hex');
  #serial = 0;

  constructor(
    private readonly sqs: SQSClient,
    private readonly dlq: Queue,
  ) {}

  isOwnCopy(message: Message): boolean {
    return arrivalOf(message).copiedBy === this.#run;
  }

  isOthersCopy(message: Message): boolean {
    return arrivalOf(message).copiedBy !== undefined && !this.isOwnCopy(message);
  }

  /** Each is copied and only then deleted, so a crash leaves a second copy and never none. Resolves to those that SQS refused. */
  async moveToBack(received: Received, letters: readonly DeadLetter[]): Promise<Map<DeadLetter, string>> {
    const refused = new Map<DeadLetter, string>();
    const copies = letters.map((letter) => {
      const message = received.messageOf(letter);
      const attributes = attributesAsSent(message);
      const request = {
        ...resendRequest(letter, attributes, this.dlq.url),
        MessageDeduplicationId: copyId(arrivalOf(message), this.#run, this.#serial++),
      };
      return { letter, request, bytes: messageBytes(letter.body, attributes) };
    });
    for (const batch of chunks(copies, MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, ({ bytes }) => bytes)) {
      const Entries = batch.map(({ request }, index) => ({ Id: String(index), ...request }));
      const errors = entryErrors(
        batch,
        await this.sqs.send(new SendMessageBatchCommand({ QueueUrl: this.dlq.url, Entries })),
      );
      for (const [index, { letter }] of batch.entries()) if (errors[index]) refused.set(letter, errors[index]);
      await received.delete(batch.flatMap(({ letter }) => (refused.has(letter) ? [] : letter)));
    }
    return refused;
  }
}
