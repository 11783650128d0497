import type { SQSRecord } from 'aws-lambda';
import type { LimitFunction } from 'p-limit';
import type { SendBuffer } from '../outbox/send-buffer.js';
import type { CommittedItem, Item } from '../store/items.js';
import type { Workspace } from '../transaction/transact.js';
import type { Outcome } from './outcome.js';
import type { Label, Reader, Reading } from './read.js';

/** What the messages of one invocation share. */
export interface Batch extends Reader {
  readonly fifo: boolean;
  readonly workspace: Workspace;
  readonly handlerSlots: LimitFunction;
  readonly failureSlots: LimitFunction;
  readonly sends: SendBuffer;
  /** The store's items as the batch began. */
  readonly prefetched: Map<string, Item>;
  /** The keys that this batch has committed or found committed since. */
  readonly committed: Map<string, CommittedItem>;
}

/** One record of the event, and what was read from it. */
export interface Delivery {
  readonly record: SQSRecord;
  readonly reading: Reading;
}

/** A record with its outcome. */
export interface Settled {
  readonly record: SQSRecord;
  readonly outcome: Outcome;
  readonly label: Label;
  readonly attempt: number;
  readonly settledAt: number;
}

/** Takes one message to its outcome, and never rejects. */
export type Process = (batch: Batch, delivery: Delivery) => Promise<Settled>;
