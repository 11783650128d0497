import type { ExactValue } from '../message/numbers.js';
import { sendInOrder } from '../outbox/send-in-order.js';
import type { CommittedItem } from '../store/items.js';
import { recordKey } from '../store/keys.js';
import { Deadline } from '../support/time.js';
import { openWorkspace, type Transacted, transact } from '../transaction/transact.js';
import type { Transaction } from '../transaction/types.js';
import { type HalfMessage, type SendResult, sendInTransaction } from './half-message.js';
import type { TransactionListener } from './listener.js';
import { idText, type ProducerOptions, type ProducerSettings, producerSettings } from './settings.js';

export interface Producer {
  /** Commits the writes and the outgoing messages together, once for each `id`. After a rejection, call it again. */
  transaction(id: string | ExactValue, stage: (tx: Transaction) => unknown): Promise<'committed' | 'duplicate'>;
  /** For business data outside DynamoDB: stores a half message, runs `execute`, and sends if that commits. */
  sendInTransaction<Body>(message: HalfMessage<Body>, listener: TransactionListener<Body>): Promise<SendResult>;
  sendInTransaction<Body, Arg>(
    message: HalfMessage<Body>,
    listener: TransactionListener<Body, Arg>,
    arg: Arg,
  ): Promise<SendResult>;
}

// A producer has no Lambda context to ask, and a conflict must not be retried for ever.
const TRANSACTION_TIME_LIMIT_MS = 25_000;

export function createProducer(options: ProducerOptions = {}): Producer {
  const settings = producerSettings(options);
  return {
    transaction: async (id, stage) => runTransaction(settings(), idText(id), stage),
    sendInTransaction: async <Body, Arg>(
      message: HalfMessage<Body>,
      listener: TransactionListener<Body, Arg>,
      arg?: Arg,
    ) => sendInTransaction(settings(), message, listener, arg as Arg),
  };
}

async function runTransaction(
  settings: ProducerSettings,
  id: string,
  stage: (tx: Transaction) => unknown,
): Promise<Transacted['status']> {
  const { store, name, retentionSeconds } = settings;
  const pk = recordKey('producer', name, id);
  const stop = new Deadline(TRANSACTION_TIME_LIMIT_MS);
  const workspace = openWorkspace(settings, stop, false, { Producer: name, Store: store.tableName });
  try {
    // A repeat must not run `stage`, which could fail on the very data that the first call wrote.
    const known = await store.read<CommittedItem>(pk);
    const { status, stored }: Transacted = known
      ? { status: 'duplicate', stored: known }
      : await transact(workspace, { pk, retentionSeconds }, stage);
    if (stored.kind === 'outbox') await sendInOrder(settings, stored);
    return status;
  } finally {
    workspace.close({ reportLate: true });
    stop.cancel();
  }
}
