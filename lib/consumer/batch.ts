import type { Context, SQSRecord } from 'aws-lambda';
import pLimit from 'p-limit';
import { SendBuffer } from '../outbox/send-buffer.js';
import { MAX_REQUESTS } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { groupBy } from '../support/lists.js';
import { type Deadlines, deadlineReached } from '../support/time.js';
import { openSession } from '../transaction/transact.js';
import { apply } from './apply.js';
import type { Decoding } from './decode.js';
import type { Batch, Delivery, MessageHandler } from './delivery.js';
import { handleFailure, retry } from './failure.js';
import { type Outcome, reportBatch, type Settled } from './outcome.js';
import { prepare } from './prepare.js';
import type { ConsumerSettings } from './settings.js';
import { settle } from './settle.js';
import type { Source } from './source.js';

interface BatchInput {
  readonly settings: ConsumerSettings;
  readonly source: Source;
  readonly context: Context;
  readonly decoding: Decoding;
  readonly handler: MessageHandler;
}

// Handlers stage far faster than DynamoDB commits, and what they have staged waits in memory.
const MAX_UNDER_WAY = 500;

/** Gives every record an outcome before the deadline, and resolves to those that must come again. */
export async function runBatch(input: BatchInput, { stop, giveUp, answer }: Deadlines): Promise<Settled[]> {
  const { settings, source, context, decoding, handler } = input;
  const startedAt = Date.now();
  const { records, fifo } = source;
  const batch: Batch = {
    settings,
    context,
    fifo,
    handler,
    session: openSession(settings.store, settings.destinations, stop, settings.pack),
    handlerSlots: pLimit(settings.concurrency),
    failureSlots: pLimit(MAX_REQUESTS),
    sends: new SendBuffer(settings, fifo ? new Set(records.map(groupOf)).size : records.length, fifo),
    prefetched: new Map(),
    seen: new Map(),
  };
  const deliveries = await prepare(batch, decoding, records);

  const outcomes = new Map<Delivery, Settled>();
  const note = (delivery: Delivery, outcome: Outcome): Settled => {
    const { record, message, attempt } = delivery;
    const settled = { record, key: message?.key, attempt, settledAt: Date.now(), ...outcome };
    outcomes.set(delivery, settled);
    return settled;
  };
  const deliver = oneKeyAtATime((delivery) =>
    apply(batch, delivery).catch((error) => batch.failureSlots(() => handleFailure(batch, delivery, toError(error)))),
  );
  const runLane = async (lane: readonly Delivery[]): Promise<void> => {
    let blocker: Outcome | undefined;
    for (const delivery of lane) {
      if (!blocker) await delivery.decoded;
      const outcome = blocker ? heldBack(blocker) : await deliver(delivery);
      note(delivery, outcome);
      if (outcome.outcome === 'retried') blocker = outcome;
    }
  };
  const lanes = fifo ? groupBy(deliveries, ({ record }) => groupOf(record)) : deliveries.map((delivery) => [delivery]);
  const underWay = pLimit(Math.max(MAX_UNDER_WAY, settings.concurrency));
  await giveUp.race(underWay.map(lanes, runLane)).catch(() => {});

  // A record with no outcome is never acknowledged.
  const settled = deliveries.map(
    (delivery) => outcomes.get(delivery) ?? note(delivery, retry(batch, delivery, deadlineReached())),
  );
  reportBatch(settings, context.awsRequestId, settled, batch.session.committer.conflicts);
  // The sweeper and the visibility timeout make up for whatever of this does not finish.
  await answer.race(Promise.all([batch.sends.drain(), settle(settings, source, settled, startedAt)])).catch(() => {});
  return settled.filter(({ outcome }) => outcome === 'retried');
}

function groupOf(record: SQSRecord): string {
  return record.attributes.MessageGroupId ?? '';
}

/** With its blocker's delay, so that the group comes back whole. */
function heldBack({ delaySeconds }: Outcome): Outcome {
  return { outcome: 'retried', reason: 'HeldBack', delaySeconds };
}

/** A second copy waits for the first, whose commit makes it a duplicate. */
function oneKeyAtATime(deliver: (delivery: Delivery) => Promise<Outcome>): (delivery: Delivery) => Promise<Outcome> {
  const latest = new Map<string, Promise<Outcome>>();
  return (delivery) => {
    const pk = delivery.message?.pk;
    if (pk === undefined) return deliver(delivery);
    const outcome = latest.get(pk)?.then(() => deliver(delivery)) ?? deliver(delivery);
    latest.set(pk, outcome);
    return outcome;
  };
}
