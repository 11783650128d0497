import type { SQSRecord } from 'aws-lambda';
import pLimit from 'p-limit';
import { attemptsKey } from '../store/attempts.js';
import { recordKey } from '../store/keys.js';
import { MAX_KEYS_PER_READ } from '../store/store.js';
import { MAX_REQUESTS } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { chunks } from '../support/lists.js';
import { errorFields, log } from '../support/logger.js';
import { type Decoding, decode } from './decode.js';
import type { Batch, Delivery } from './delivery.js';
import { receiveCountOf } from './message.js';

/** Decodes the records and reads what the store knows of them. It never rejects. */
export async function prepare(batch: Batch, decoding: Decoding, records: readonly SQSRecord[]): Promise<Delivery[]> {
  const { settings, fifo, prefetched } = batch;
  const deliveries = await Promise.all(records.map((record) => toDelivery(batch, decoding, record)));
  const counted = fifo ? deliveries.filter(({ record }) => receiveCountOf(record) > 1) : [];
  const counterOf = ({ record }: Delivery): string => attemptsKey(settings.consumer, record.messageId);

  await prefetch(
    batch,
    new Set([...deliveries.flatMap(({ message }) => message?.pk ?? []), ...counted.map(counterOf)]),
  );
  for (const delivery of counted) delivery.attempt += Number(prefetched.get(counterOf(delivery))?.tries?.N ?? 0);
  return deliveries;
}

async function toDelivery(
  { settings, context, fifo, session }: Batch,
  decoding: Decoding,
  record: SQSRecord,
): Promise<Delivery> {
  const attempt = fifo ? 1 : receiveCountOf(record);
  try {
    const decoded = await session.stop.race(decode(decoding, record, context));
    const message = decoded && { ...decoded, pk: recordKey('consumer', settings.consumer, decoded.key) };
    return { record, attempt, tried: false, message };
  } catch (error) {
    return { record, attempt, tried: true, decodingError: toError(error) };
  }
}

/** A shortcut past known duplicates. The condition in the transaction is the guarantee, so a failure only costs work. */
async function prefetch({ settings, session, prefetched }: Batch, pks: ReadonlySet<string>): Promise<void> {
  const { store, logger, consumer } = settings;
  const reads = pLimit(MAX_REQUESTS).map(chunks(pks, MAX_KEYS_PER_READ), async (chunk) => {
    for (const [pk, item] of await store.readMany(chunk)) prefetched.set(pk, item);
  });
  await session.stop.race(reads).catch((error) => {
    log(logger, 'warn', {
      message: 'Could not look for duplicates ahead of the commit',
      consumer,
      ...errorFields(toError(error)),
    });
  });
}
