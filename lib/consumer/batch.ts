import type { Context, SQSRecord } from 'aws-lambda';
import pLimit from 'p-limit';
import { SendBuffer } from '../outbox/send-buffer.js';
import { attemptsKey } from '../store/attempts.js';
import { MAX_KEYS_PER_READ } from '../store/store.js';
import { MAX_REQUESTS } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { chunks, groupBy } from '../support/lists.js';
import { errorFields, log } from '../support/logger.js';
import { Deadline, type Deadlines, deadlineReached } from '../support/time.js';
import { openWorkspace } from '../transaction/transact.js';
import { acknowledge } from './acknowledge.js';
import { type Download, Downloads } from './downloads.js';
import { receiveCountOf } from './message.js';
import { processMessage, settleAs } from './process.js';
import { type Reading, readRecord } from './read.js';
import { reportBatch } from './report.js';
import type { Router } from './routes.js';
import type { ConsumerSettings } from './settings.js';
import type { Source } from './source.js';
import type { Batch, Delivery, Process, Settled } from './types.js';

interface BatchInput {
  readonly settings: ConsumerSettings;
  readonly source: Source;
  readonly context: Context;
  readonly router: Router;
}

// Handlers stage far faster than DynamoDB commits, and what they have staged waits in memory.
const MAX_UNDER_WAY = 500;
const LONGEST_COMMON_WAIT_MS = 3000;

/** Gives every record an outcome before the deadline, and resolves to those that must come again. */
export async function runBatch(input: BatchInput, { stop, giveUp, answer }: Deadlines): Promise<Settled[]> {
  const { settings, source, context, router } = input;
  const startedAt = Date.now();
  const { records, fifo } = source;
  const lanes = fifo
    ? groupBy(records, ({ attributes }) => attributes.MessageGroupId ?? '')
    : records.map((record) => [record]);
  const batch: Batch = {
    settings,
    context,
    router,
    fifo,
    workspace: openWorkspace(settings, stop, settings.pack),
    handlerSlots: pLimit(settings.concurrency),
    failureSlots: pLimit(MAX_REQUESTS),
    sends: new SendBuffer(settings, lanes.length, fifo),
    prefetched: new Map(),
    committed: new Map(),
  };

  const readings = new Map<SQSRecord, Reading | undefined>();
  const read = (record: SQSRecord, download?: Download): Promise<Reading | undefined> =>
    stop.race(readRecord(batch, record, download)).catch((error) => ({ kind: 'failed', label: {}, error }));
  const reads = new Map(
    records.map((record) => [record, read(record).then((reading) => readings.set(record, reading))]),
  );
  await waitInCommon(stop, Promise.all(reads.values()));
  await waitInCommon(stop, prefetch(batch, records, readings.values()));
  const deliveryOf = (record: SQSRecord): Delivery => ({
    record,
    reading: readings.get(record) ?? { kind: 'ignored', label: {} },
  });
  const downloads = new Downloads(settings.clients, stop);
  const deliver = (record: SQSRecord): Promise<Settled> =>
    readings.get(record)
      ? process(batch, deliveryOf(record))
      : downloads.during(async (download) => {
          const reading = (await read(record, download)) as Reading;
          await waitInCommon(stop, prefetch(batch, [], [reading]));
          return process(batch, { record, reading });
        });

  const outcomes = new Map<SQSRecord, Settled>();
  const process = oneKeyAtATime(processMessage);
  async function runLane(lane: readonly SQSRecord[]): Promise<void> {
    let delaySeconds: number | undefined;
    for (const record of lane) {
      if (delaySeconds === undefined) await reads.get(record);
      // What is held back gets the delay of the retry ahead of it, so that the group comes back whole.
      const settled =
        delaySeconds === undefined
          ? await deliver(record)
          : settleAs(batch, deliveryOf(record), { kind: 'held-back', delaySeconds });
      outcomes.set(record, settled);
      if (settled.outcome.kind === 'retried') delaySeconds = settled.outcome.delaySeconds;
    }
  }
  await giveUp.race(pLimit(Math.max(MAX_UNDER_WAY, settings.concurrency)).map(lanes, runLane)).catch(() => {});

  // A record with no outcome is never acknowledged.
  const settled = records.map(
    (record) =>
      outcomes.get(record) ?? settleAs(batch, deliveryOf(record), { kind: 'not-started', error: deadlineReached() }),
  );
  reportBatch(settings, context.awsRequestId, settled, batch.workspace.committer.conflicts);
  // The sweeper and the visibility timeout make up for whatever of this does not finish.
  await answer
    .race(Promise.all([batch.sends.drain(), acknowledge(settings, source, settled, startedAt)]))
    .catch(() => {});
  return settled.filter(({ outcome }) => outcome.kind === 'retried');
}

/** The whole batch waits here, and one hanging schema or read must not use up its time. */
async function waitInCommon(stop: Deadline, work: Promise<unknown>): Promise<void> {
  const limit = new Deadline(Math.min(LONGEST_COMMON_WAIT_MS, stop.remainingMs / 4));
  await limit.race(work).catch(() => {});
  limit.cancel();
}

/** A shortcut past known duplicates. The condition in the transaction is the guarantee, so a failure only costs work. */
async function prefetch(
  batch: Batch,
  records: readonly SQSRecord[],
  readings: Iterable<Reading | undefined>,
): Promise<void> {
  const { store, logger, consumer } = batch.settings;
  const counted = batch.fifo ? records.filter((record) => receiveCountOf(record) > 1) : [];
  const pks = new Set([
    ...[...readings].flatMap((reading) => reading?.label.pk ?? []),
    ...counted.map(({ messageId }) => attemptsKey(consumer, messageId)),
  ]);
  try {
    await pLimit(MAX_REQUESTS).map(chunks(pks, MAX_KEYS_PER_READ), async (chunk) => {
      for (const [pk, item] of await store.readMany(chunk)) batch.prefetched.set(pk, item);
    });
  } catch (error) {
    const message = 'Could not look for duplicates ahead of the commit';
    log(logger, 'warn', { message, consumer, ...errorFields(toError(error)) });
  }
}

/** A second copy waits for the first, whose commit makes it a duplicate. */
function oneKeyAtATime(next: Process): Process {
  const latest = new Map<string, Promise<Settled>>();
  return (batch, delivery) => {
    const { reading } = delivery;
    if (reading.kind !== 'message') return next(batch, delivery);
    const settled = latest.get(reading.label.pk)?.then(() => next(batch, delivery)) ?? next(batch, delivery);
    latest.set(reading.label.pk, settled);
    return settled;
  };
}
