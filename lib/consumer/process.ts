import type { SQSRecord } from 'aws-lambda';
import { differences } from '../message/fingerprint.js';
import { attemptsKey, countFailure } from '../store/attempts.js';
import { type CommittedItem, decodeItem } from '../store/items.js';
import { OnceError, toError } from '../support/errors.js';
import { type Transacted, transact } from '../transaction/transact.js';
import { sendDeadLetter } from './dead-letter.js';
import { receiveCountOf } from './message.js';
import { decide, type Outcome, type Result } from './outcome.js';
import type { ReadMessage } from './read.js';
import type { Batch, Delivery, Settled } from './types.js';

/** Takes one message from its record to its outcome. Whatever goes wrong on the way leaves it queued. */
export async function processMessage(batch: Batch, delivery: Delivery): Promise<Settled> {
  const { record, reading } = delivery;
  const attempt = attemptOf(batch, record);
  const result = reading.kind === 'message' ? await apply(batch, reading, attempt) : reading;
  if (result.kind !== 'failed') return settleAs(batch, delivery, result);
  return batch.failureSlots(() => settleFailure(batch, delivery, result.error));
}

/** For a result that needs no further request. */
export function settleAs(batch: Batch, delivery: Delivery, result: Result): Settled {
  const attempt = attemptOf(batch, delivery.record);
  return settled(delivery, attempt, decide({ result, attempt, jitter: Math.random() }, batch.settings));
}

/** Runs the handler and commits what it stages, unless the key is known to be committed. */
async function apply(batch: Batch, message: ReadMessage, attempt: number): Promise<Result> {
  const { workspace, settings, handlerSlots, context } = batch;
  const { label, attributes, envelope, record, handler } = message;
  const { pk, fingerprint, parts, key } = label;
  const { stop } = workspace;
  const prefetched = batch.prefetched.get(pk);
  let runs = 0;
  try {
    const known = batch.committed.get(pk) ?? (prefetched && decodeItem<CommittedItem>(prefetched));
    if (known) return await accept(batch, message, { status: 'duplicate', stored: known });
    // The slot is free again once the handler has staged.
    const transacted = await transact(
      workspace,
      { pk, fingerprint, parts, retentionSeconds: settings.retentionSeconds },
      (tx) =>
        handlerSlots(async () => {
          stop.throwIfPassed();
          // The last run may have changed its body in place.
          const body = runs++ === 0 ? message.body : await message.freshBody();
          return handler({ body, key, attempt, attributes, envelope, signal: stop.signal, record, context }, tx);
        }),
    );
    return await accept(batch, message, transacted);
  } catch (thrown) {
    return { kind: runs > 0 || prefetched ? 'failed' : 'not-started', error: toError(thrown) };
  }
}

/** For a key that is committed: checks that it is this message, and sends what its outbox still holds. */
async function accept(batch: Batch, message: ReadMessage, { status, stored }: Transacted): Promise<Result> {
  const { settings, committed, sends, fifo } = batch;
  const differing = differences(stored, message.label);
  if (differing.length > 0 && !settings.acknowledgeReusedKeys) {
    const when = new Date(stored.createdAt).toISOString();
    const problem = `This key was committed at ${when} with another ${differing.join(' and ')}. A new message needs a new key.`;
    return { kind: 'failed', error: new OnceError('KeyReused', problem) };
  }
  if (stored.kind === 'outbox') {
    const sending = sends.send(stored);
    // On a standard queue the sweeper makes up for a failed send. On FIFO that would let the next message overtake.
    const error = fifo && (await sending);
    if (error) return { kind: 'failed', error };
  }
  committed.set(message.label.pk, stored.kind === 'outbox' ? { ...stored, outbox: [] } : stored);
  return { kind: status };
}

async function settleFailure(batch: Batch, delivery: Delivery, error: Error): Promise<Settled> {
  const { settings } = batch;
  const first = {
    result: { kind: 'failed', error },
    attempt: attemptOf(batch, delivery.record),
    jitter: Math.random(),
  } as const;
  const isRetried = decide({ ...first, attempt: 0 }, settings).kind === 'retried';
  const attempt = isRetried ? await countAttempt(batch, delivery.record) : first.attempt;
  const counted = { ...first, attempt };

  const isFinal = decide(counted, settings).kind === 'dead-lettered';
  const facts = isFinal ? { ...counted, result: await lookAgain(batch, delivery, error) } : counted;
  const outcome = decide(facts, settings);
  if (outcome.kind !== 'dead-lettered') return settled(delivery, attempt, outcome);

  const deadLetterError = await sendDeadLetter(batch, delivery, attempt, outcome).then(() => undefined, toError);
  return settled(delivery, attempt, decide({ ...facts, deadLetterError }, settings));
}

/** A rival copy may have committed meanwhile, and may be the very cause of this failure. */
async function lookAgain(batch: Batch, { reading }: Delivery, error: Error): Promise<Result> {
  const knownCommitted = error instanceof OnceError && ['KeyReused', 'SendFailed'].includes(error.name);
  if (reading.kind !== 'message' || knownCommitted) return { kind: 'failed', error };
  try {
    const stored = await batch.settings.store.read<CommittedItem>(reading.label.pk);
    return stored ? await accept(batch, reading, { status: 'duplicate', stored }) : { kind: 'failed', error };
  } catch {
    return { kind: error.name === 'CommitUnknown' ? 'not-started' : 'failed', error };
  }
}

/** A FIFO message gathers receives while it is held back, so its real failures are counted in the store. */
function attemptOf({ fifo, prefetched, settings }: Batch, record: SQSRecord): number {
  if (!fifo) return receiveCountOf(record);
  return 1 + Number(prefetched.get(attemptsKey(settings.consumer, record.messageId))?.tries?.N ?? 0);
}

async function countAttempt(batch: Batch, record: SQSRecord): Promise<number> {
  const { store, consumer } = batch.settings;
  const attempt = attemptOf(batch, record);
  if (!batch.fifo) return attempt;
  return countFailure(store, attemptsKey(consumer, record.messageId), receiveCountOf(record)).catch(() => attempt);
}

function settled({ record, reading }: Delivery, attempt: number, outcome: Outcome): Settled {
  return { record, label: reading.label, attempt, outcome, settledAt: Date.now() };
}
