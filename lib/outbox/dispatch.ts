import pLimit from 'p-limit';
import { MAX_BATCH_ENTRIES } from '../message/limits.js';
import { keepUnsent, markSent } from '../store/outbox.js';
import type { OutgoingMessage, StoredRecord } from '../store/records.js';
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
}

interface Parcel {
  readonly pk: string;
  readonly message: OutgoingMessage;
}

// One entry can get a whole call refused, and must not take the others with it on every sweep.
const ENTRY_AT_FAULT = /InvalidParameter|InvalidMessage|BatchRequestTooLong|Validation/;

/**
 * Sends what these records hold, and writes down what is left of each.
 * Resolves to the failures by record key; it never rejects.
 */
export async function dispatch(outbox: Outbox, records: readonly StoredRecord[]): Promise<Map<string, Error>> {
  const limit = pLimit(MAX_REQUESTS);
  const sent = new Set<string>();
  const failures = new Map<string, Error>();

  // Once a whole call has failed, the rest would only wait out the same timeout, and hold up healthy destinations.
  const outages = new Map<string, string>();

  async function refusalsOf(messages: readonly OutgoingMessage[]): Promise<(string | undefined)[]> {
    const { destination } = messages[0] as OutgoingMessage;
    const address = addressOf(destination);
    try {
      if (!outages.has(address)) return await sendBatch(outbox.clients, destination, messages);
    } catch (thrown) {
      const error = toError(thrown);
      if (!ENTRY_AT_FAULT.test(error.name)) outages.set(address, errorText(error));
      else if (messages.length === 1) return [errorText(error)];
      else return (await Promise.all(messages.map((message) => refusalsOf([message])))).flat();
    }
    return messages.map(() => outages.get(address));
  }

  async function send(batch: readonly Parcel[]): Promise<void> {
    const refusals = await limit(() => refusalsOf(batch.map(({ message }) => message)));
    batch.forEach(({ pk, message }, index) => {
      const refusal = refusals[index];
      if (refusal === undefined) sent.add(message.id);
      else failures.set(pk, new OnceError('SendFailed', `Sending to "${message.destinationName}" failed. ${refusal}`));
    });
  }

  async function sendToDestination(parcels: readonly Parcel[]): Promise<void> {
    const { destination } = (parcels[0] as Parcel).message;
    // A later entry can overtake a failed one, so each round takes one message of a FIFO group.
    let lanes = groupBy(parcels, ({ message }) => (isOrdered(destination) ? (message.groupId as string) : message.id));
    while (lanes.length > 0) {
      const heads = lanes.map((lane) => lane[0] as Parcel);
      const batches = chunks(heads, MAX_BATCH_ENTRIES, maxBytesOf(destination), ({ message }) =>
        outgoingBytes(message),
      );
      await Promise.all(batches.map(send));
      lanes = lanes.map((lane) => restOfLane(lane, sent)).filter((lane) => lane.length > 0);
    }
  }

  const parcels = records.flatMap(({ pk, outbox = [] }) => outbox.map((message) => ({ pk, message })));
  await Promise.all(groupBy(parcels, ({ message }) => JSON.stringify(message.destination)).map(sendToDestination));
  await limit.map(records, (record) => recordProgress(outbox, record, sent, failures.get(record.pk)));
  return failures;
}

/** A failure holds back what its own record has for that group. Other records were never ordered behind it. */
function restOfLane([head, ...rest]: readonly Parcel[], sent: ReadonlySet<string>): Parcel[] {
  return !head || sent.has(head.message.id) ? rest : rest.filter(({ pk }) => pk !== head.pk);
}

async function recordProgress(
  { store, logger }: Outbox,
  record: StoredRecord,
  sent: ReadonlySet<string>,
  failure: Error | undefined,
): Promise<void> {
  const unsent = record.outbox?.filter(({ id }) => !sent.has(id)) ?? [];
  try {
    if (!failure) return await markSent(store, record);
    const destinations = [...new Set(unsent.map(({ destination }) => addressOf(destination)))];
    const message = 'Outgoing messages stay in the outbox';
    log(logger, 'warn', { message, record: record.pk, destinations, ...errorFields(failure) });
    await keepUnsent(store, record.pk, unsent, failure);
  } catch (error) {
    const message = 'Could not note what was sent; the sweeper may send it again under the same ids';
    log(logger, 'warn', { message, record: record.pk, ...errorFields(toError(error)) });
  }
}
