import { decodeRecord } from '../store/records.js';
import { OnceError } from '../support/errors.js';
import { type Transacted, transact } from '../transaction/transact.js';
import type { Batch, Delivery } from './delivery.js';
import type { Outcome } from './outcome.js';

type Keyed = NonNullable<Delivery['message']>;

/** Takes a delivery to an outcome that may be acknowledged, or rejects. */
export async function apply(batch: Batch, delivery: Delivery): Promise<Outcome> {
  const { message, decodingError } = delivery;
  if (decodingError) throw decodingError;
  if (!message) return { outcome: 'ignored' };
  const prefetched = batch.prefetched.get(message.pk);
  delivery.tried = prefetched !== undefined;
  const known = batch.seen.get(message.pk) ?? (prefetched && decodeRecord(prefetched));
  const result: Transacted = known ? { status: 'duplicate', record: known } : await run(batch, delivery, message);
  return accept(batch, message, result);
}

function run(batch: Batch, delivery: Delivery, message: Keyed): Promise<Transacted> {
  const { session, settings, handler, handlerSlots } = batch;
  const { pk, fingerprint, key, attributes, record, context } = message;
  let runs = 0;
  // The slot is free again once the handler has staged.
  return transact(session, { pk, fingerprint, retentionSeconds: settings.retentionSeconds }, (tx) =>
    handlerSlots(async () => {
      session.stop.throwIfPassed();
      delivery.tried = true;
      // The last run may have changed its body in place.
      const body = runs++ === 0 ? message.body : await message.freshBody();
      return handler(
        { body, key, attempt: delivery.attempt, attributes, signal: session.stop.signal, record, context },
        tx,
      );
    }),
  );
}

/** For a key that is committed: checks that it is this message, and sends what its record still holds. */
export async function accept(batch: Batch, message: Keyed, { status, record }: Transacted): Promise<Outcome> {
  const { settings, seen, sends, fifo } = batch;
  if (record.fingerprint !== message.fingerprint && !settings.acknowledgeReusedKeys) {
    const when = new Date(record.createdAt).toISOString();
    throw new OnceError(
      'KeyReused',
      `This key was committed at ${when} with another payload. A new message needs a new key.`,
    );
  }
  if (record.outbox) {
    const sending = sends.send(record);
    // On a standard queue the sweeper makes up for a failed send. On FIFO that would let the next message overtake.
    const failure = fifo && (await sending);
    if (failure) throw failure;
  }
  seen.set(message.pk, record.outbox ? { ...record, outbox: undefined } : record);
  return { outcome: status };
}
