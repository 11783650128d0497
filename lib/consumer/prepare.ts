import type { SQSRecord } from 'aws-lambda';
import pLimit from 'p-limit';
import { attemptsKey } from '../store/attempts.js';
import { recordKey } from '../store/keys.js';
import { MAX_KEYS_PER_READ } from '../store/store.js';
import { MAX_REQUESTS } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { chunks } from '../support/lists.js';
import { errorFields, log } from '../support/logger.js';
import { Deadline } from '../support/time.js';
import { type Decoding, decode } from './decode.js';
import type { Batch, Delivery } from './delivery.js';
import { receiveCountOf } from './message.js';

const LONGEST_WAIT_MS = 3000;

/** Decodes the records and reads what the store knows of them. It never rejects. */
export async function prepare(batch: Batch, decoding: Decoding, records: readonly SQSRecord[]): Promise<Delivery[]> {
  const { settings, fifo, prefetched } = batch;
  const deliveries = records.map((record) => toDelivery(batch, decoding, record));
  await briefly(batch, Promise.all(deliveries.map(({ decoded }) => decoded)));

  const counted = fifo ? deliveries.filter(({ record }) => receiveCountOf(record) > 1) : [];
  const counterOf = ({ record }: Delivery): string => attemptsKey(settings.consumer, record.messageId);
  const pks = new Set([...deliveries.flatMap(({ message }) => message?.pk ?? []), ...counted.map(counterOf)]);
  await briefly(batch, prefetch(batch, pks));
  for (const delivery of counted) delivery.attempt += Number(prefetched.get(counterOf(delivery))?.tries?.N ?? 0);
  return deliveries;
}

/** The whole batch waits here, and one hanging schema or read must not use up its time. */
async function briefly({ session }: Batch, work: Promise<unknown>): Promise<void> {
  const limit = new Deadline(Math.min(LONGEST_WAIT_MS, session.stop.remainingMs / 4));
  await limit.race(work).catch(() => {});
  limit.cancel();
}

function toDelivery({ settings, context, fifo, session }: Batch, decoding: Decoding, record: SQSRecord): Delivery {
  const delivery: Delivery = {
    record,
    attempt: fifo ? 1 : receiveCountOf(record),
    tried: false,
    decoded: session.stop.race(decode(decoding, record, context)).then(
      (decoded) => {
        delivery.message = decoded && { pk: recordKey('consumer', settings.consumer, decoded.key), ...decoded };
      },
      (error) => {
        delivery.decodingError = toError(error);
        delivery.tried = true;
      },
    ),
  };
  return delivery;
}

/** A shortcut past known duplicates. The condition in the transaction is the guarantee, so a failure only costs work. */
async function prefetch({ settings, prefetched }: Batch, pks: ReadonlySet<string>): Promise<void> {
  const { store, logger, consumer } = settings;
  try {
    await pLimit(MAX_REQUESTS).map(chunks(pks, MAX_KEYS_PER_READ), async (chunk) => {
      for (const [pk, item] of await store.readMany(chunk)) prefetched.set(pk, item);
    });
  } catch (error) {
    const message = 'Could not look for duplicates ahead of the commit';
    log(logger, 'warn', { message, consumer, ...errorFields(toError(error)) });
  }
}
