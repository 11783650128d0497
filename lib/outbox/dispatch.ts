import pLimit from 'p-limit';
import { type EntryErrors, sendOrSplit } from '../message/batch-call.js';
import { MAX_BATCH_ENTRIES } from '../message/limits.js';
import type { OutboxItem, OutgoingMessage } from '../store/items.js';
import { keepUnsent, markSent } from '../store/outbox.js';
import type { Store } from '../store/store.js';
import { type Clients, MAX_REQUESTS } from '../support/clients.js';
import { errorText, OnceError, toError } from '../support/errors.js';
import { chunks, groupBy } from '../support/lists.js';
import { errorFields, type Logger, log } from '../support/logger.js';
import { addressOf, isOrdered, maxBytesOf } from './destinations.js';
import { outgoingBytes } from './outgoing.js';
import { sendBatch } from './senders.js';

export interface Outbox {
  readonly store: Store;
  readonly clients: Clients;
  readonly logger?: Logger;
  readonly payloadBucket?: string;
}

interface Unsent {
  readonly pk: string;
  readonly message: OutgoingMessage;
}

/**
 * Sends what these items hold, and writes down what is left of each.
 * Resolves to the failures by item key; it never rejects.
 */
export async function dispatch(outbox: Outbox, items: readonly OutboxItem[]): Promise<Map<string, Error>> {
  const limit = pLimit(MAX_REQUESTS);
  const sent = new Set<string>();
  const failures = new Map<string, Error>();

  // Once a whole call has failed, the rest would only wait out the same timeout, and hold up healthy destinations.
  const outages = new Map<string, string>();

  async function errorsOf(messages: readonly OutgoingMessage[]): Promise<EntryErrors> {
    const { destination } = messages[0] as OutgoingMessage;
    const address = addressOf(destination);
    try {
      if (!outages.has(address))
        return await sendOrSplit(messages, (some) => sendBatch(outbox.clients, destination, some));
    } catch (thrown) {
      outages.set(address, errorText(toError(thrown)));
    }
    return messages.map(() => outages.get(address));
  }

  async function send(batch: readonly Unsent[]): Promise<void> {
    const errors = await limit(() => errorsOf(batch.map(({ message }) => message)));
    batch.forEach(({ pk, message }, index) => {
      const error = errors[index];
      if (error === undefined) sent.add(message.id);
      else failures.set(pk, new OnceError('SendFailed', `Sending to "${message.destinationName}" failed. ${error}`));
    });
  }

  async function sendToDestination(unsent: readonly Unsent[]): Promise<void> {
    const { destination } = (unsent[0] as Unsent).message;
    // A later entry can overtake a failed one, so each round takes one message of a FIFO group.
    let lanes = groupBy(unsent, ({ message }) => (isOrdered(destination) ? (message.groupId as string) : message.id));
    while (lanes.length > 0) {
      const heads = lanes.map((lane) => lane[0] as Unsent);
      const batches = chunks(heads, MAX_BATCH_ENTRIES, maxBytesOf(destination), ({ message }) =>
        outgoingBytes(message),
      );
      await Promise.all(batches.map(send));
      lanes = lanes.map((lane) => restOfLane(lane, sent)).filter((lane) => lane.length > 0);
    }
  }

  const unsent = items.flatMap(({ pk, outbox }) => outbox.map((message) => ({ pk, message })));
  await Promise.all(groupBy(unsent, ({ message }) => JSON.stringify(message.destination)).map(sendToDestination));
  await limit.map(items, (item) => saveProgress(outbox, item, sent, failures.get(item.pk)));
  return failures;
}

/** A failure holds back what its own item has for that group. Other items were never ordered behind it. */
function restOfLane([head, ...rest]: readonly Unsent[], sent: ReadonlySet<string>): Unsent[] {
  return !head || sent.has(head.message.id) ? rest : rest.filter(({ pk }) => pk !== head.pk);
}

async function saveProgress(
  { store, logger }: Outbox,
  item: OutboxItem,
  sent: ReadonlySet<string>,
  failure: Error | undefined,
): Promise<void> {
  const unsent = item.outbox.filter(({ id }) => !sent.has(id));
  try {
    if (!failure) return await markSent(store, item);
    const destinations = [...new Set(unsent.map(({ destination }) => addressOf(destination)))];
    const message = 'Outgoing messages stay in the outbox';
    log(logger, 'warn', { message, record: item.pk, destinations, ...errorFields(failure) });
    await keepUnsent(store, item.pk, unsent, failure);
  } catch (error) {
    const message = 'Could not note what was sent; the sweeper may send it again under the same ids';
    log(logger, 'warn', { message, record: item.pk, ...errorFields(toError(error)) });
  }
}
