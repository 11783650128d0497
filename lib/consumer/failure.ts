import type { Reason } from '../message/dead-letter.js';
import { attemptsKey, countFailure } from '../store/attempts.js';
import { errorText, OnceError, PermanentError, RetryLater, toError } from '../support/errors.js';
import { jitteredBackoff } from '../support/time.js';
import { accept } from './apply.js';
import { sendDeadLetter } from './dead-letter.js';
import type { Batch, Delivery } from './delivery.js';
import { receiveCountOf } from './message.js';
import type { Outcome } from './outcome.js';

/** Decides between a retry and the DLQ. It never rejects: whatever goes wrong here leaves the message queued. */
export async function handleFailure(batch: Batch, delivery: Delivery, error: Error): Promise<Outcome> {
  const reason = permanentReason(error) ?? ((await isExhausted(batch, delivery)) ? 'AttemptsExhausted' : undefined);
  if (!reason) return retry(batch, delivery, error);

  const { message } = delivery;
  // A rival copy may have committed meanwhile, and may be the very cause of this failure.
  if (message && !(error instanceof OnceError && ['KeyReused', 'SendFailed'].includes(error.name))) {
    const record = await batch.settings.store.read(message.pk).catch(() => 'unreadable' as const);
    if (record === 'unreadable' && error.name === 'CommitUnknown') return retry(batch, delivery, error);
    if (record && record !== 'unreadable') {
      return accept(batch, message, { status: 'duplicate', record }).catch((next) =>
        handleFailure(batch, delivery, next),
      );
    }
  }
  try {
    await sendDeadLetter(batch, delivery, reason, error);
    return { outcome: 'dead-lettered', reason, error };
  } catch (sendError) {
    const text = `${errorText(toError(sendError))} It was bound for the DLQ as ${reason}, after ${errorText(error)}`;
    return { ...retry(batch, delivery, new OnceError('SendFailed', text)), reason: 'DeadLetterFailed' };
  }
}

export function retry({ settings }: Batch, { attempt }: Delivery, error: Error): Outcome {
  const { baseSeconds, maxSeconds } = settings.backoff;
  const seconds = error instanceof RetryLater ? error.seconds : jitteredBackoff(attempt, baseSeconds, maxSeconds);
  return { outcome: 'retried', reason: error.name, error, delaySeconds: Math.ceil(seconds) };
}

function permanentReason(error: Error): Reason | undefined {
  if (error instanceof PermanentError) return 'PermanentError';
  return error instanceof OnceError && error.permanent ? (error.name as Reason) : undefined;
}

/** A FIFO message gathers receives while it is held back, so its real failures are counted in the store. */
async function isExhausted({ settings, fifo }: Batch, delivery: Delivery): Promise<boolean> {
  const { store, consumer, maxAttempts } = settings;
  const { record, tried } = delivery;
  if (!tried) return false;
  if (fifo) {
    const pk = attemptsKey(consumer, record.messageId);
    delivery.attempt = await countFailure(store, pk, receiveCountOf(record)).catch(() => delivery.attempt);
  }
  return delivery.attempt >= maxAttempts;
}
