import type { Context, SQSRecord } from 'aws-lambda';
import type { LimitFunction } from 'p-limit';
import type { SendBuffer } from '../outbox/send-buffer.js';
import type { Item, StoredRecord } from '../store/records.js';
import type { Session } from '../transaction/transact.js';
import type { Transaction } from '../transaction/types.js';
import type { Decoded } from './decode.js';
import type { Message } from './message.js';
import type { ConsumerSettings } from './settings.js';

export type MessageHandler<Body = unknown, C = Context> = (message: Message<Body, C>, tx: Transaction) => unknown;

/** One record on its way to an outcome. */
export interface Delivery {
  readonly record: SQSRecord;
  /** Resolves once the next two are set. An S3 test event gets neither. */
  readonly decoded: Promise<void>;
  message?: Decoded & { readonly pk: string };
  decodingError?: Error;
  attempt: number;
  /** A record that the deadline cut off before its turn is not dead-lettered for it. */
  tried: boolean;
}

/** What the deliveries of one invocation share. */
export interface Batch {
  readonly settings: ConsumerSettings;
  readonly context: Context;
  readonly fifo: boolean;
  readonly handler: MessageHandler;
  readonly session: Session;
  readonly handlerSlots: LimitFunction;
  readonly failureSlots: LimitFunction;
  readonly sends: SendBuffer;
  /** The store's items as the batch began. */
  readonly prefetched: Map<string, Item>;
  /** Records that this batch has committed or met since. */
  readonly seen: Map<string, StoredRecord>;
}
