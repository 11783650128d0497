import type { Context, SQSRecord } from 'aws-lambda';
import { SendBuffer } from '../../outbox/send-buffer.js';
import { OnceError } from '../../support/errors.js';
import { forEachAtMost, groupBy } from '../../support/lists.js';
import type { Deadlines } from '../../support/time.js';
import { openWorkspace } from '../../transaction/run.js';
import type { Outcome, Retry } from '../policy/conclude.js';
import { isLastChance } from '../policy/history.js';
import { groupOf, type Router } from '../read/message.js';
import { Applier } from './apply.js';
import { sendDeadLetter } from './dead-letter.js';
import { Deliverer, unfinished } from './deliver.js';
import type { Delivery } from './delivery.js';
import { recordFates } from './fates.js';
import { Lookups } from './lookups.js';
import { type OutageMemory, Outages } from './outages.js';
import { type QueueMemory, SourceQueue } from './queue.js';
import { report } from './report.js';
import type { ConsumerSettings } from './settings.js';
import { Settler } from './settle.js';

/** What a warm instance remembers of one queue between invocations. */
export type Memory = QueueMemory & OutageMemory;

export interface Batch {
  readonly settings: ConsumerSettings;
  readonly records: readonly SQSRecord[];
  readonly queueUrl: string;
  readonly memory: Memory;
}

/** Deliveries that run one after another: a FIFO group's, or a single one of a standard queue. */
type Lane = readonly Delivery[];

// Handlers stage far faster than DynamoDB commits, and what they have staged waits in memory.
const MAX_UNDER_WAY = 500;

/** Gives every record an outcome before the deadline, and resolves to those that must come again. */
export async function runBatch(
  { settings, records, queueUrl, memory }: Batch,
  router: Router,
  context: Context,
  deadlines: Deadlines,
): Promise<(Retry & { messageId: string })[]> {
  const { stop, giveUp, answer } = deadlines;
  const queue = new SourceQueue(settings, queueUrl, memory, answer);
  const { fifo } = queue;
  const dimensions = { Consumer: settings.consumer, Store: settings.store.tableName };
  const workspace = openWorkspace(settings, stop, settings.pack, dimensions);
  const sends = new SendBuffer(settings, fifo ? new Set(records.map(groupOf)).size : records.length, fifo);
  const outages = new Outages(settings, queue.fifo, memory, answer);
  const lookups = new Lookups(settings, outages, answer);
  const applier = new Applier(settings, context, workspace, lookups, sends, fifo);
  const settler = new Settler(settings, queue, outages, applier, answer);
  const deliverer = new Deliverer({ settings, context, router }, lookups, applier, settler, deadlines);

  const deliveries = await deliverer.prepare(records, queue);
  const outcomes = new Map<Delivery, Outcome>();
  const unacknowledged = new Set<Delivery>();

  function note(delivery: Delivery, outcome: Outcome): Outcome {
    delivery.settledAt = Date.now();
    outcomes.set(delivery, outcome);
    unacknowledged.add(delivery);
    return outcome;
  }

  /** Tells SQS and the log of the outcomes so far. The sweeper and the visibility timeout make up for what fails. */
  async function acknowledge(mayCrashNext: boolean): Promise<void> {
    const news = deliveries
      .filter((one) => unacknowledged.has(one))
      .map((one) => [one, outcomes.get(one) as Outcome] as const);
    unacknowledged.clear();
    const now = Date.now();
    // Lambda deletes nothing after a crash, nor when the batch throws, as it must for a retry without partial responses.
    const mustDelete = mayCrashNext || (!settings.partialResponses && [...outcomes.values()].some(isRetry));
    await Promise.all([
      report(settings, news, mayCrashNext ? 0 : workspace.committer.conflicts, answer),
      sends.drain(),
      recordFates(settings, news, lookups, answer),
      mustDelete && queue.delete(news.flatMap(([{ record }, outcome]) => (isRetry(outcome) ? [] : record))),
      queue.delay(
        news.flatMap(([one, outcome]) => (isRetry(outcome) ? [[one.record, secondsLeft(one, outcome, now)]] : [])),
      ),
    ]);
  }

  async function runLane(lane: Lane): Promise<void> {
    let retry: Retry | undefined;
    for (const delivery of lane) {
      if (giveUp.passed) return;
      if (retry) {
        const error = new OnceError('HeldBack', 'A message ahead of it in its FIFO group is being retried.');
        note(delivery, await settler.settle(delivery, { kind: 'held-back', error, seconds: retry.delaySeconds }));
        continue;
      }
      if (delivery.alone && unacknowledged.size > 0) await acknowledge(true);
      const outcome = note(delivery, await deliverer.deliver(delivery));
      if (isRetry(outcome) && outcome.reason === 'PutOff') for (const one of lane) one.putOffAt = delivery.settledAt;
      if (isRetry(outcome)) retry = outcome;
      else if (delivery.alone) await acknowledge(true);
    }
  }

  /** Lanes run side by side. Those with a suspect follow one at a time, and the likeliest to crash last. */
  async function runLanes(): Promise<void> {
    const lanes = lanesOf(deliveries, fifo);
    const sideBySide = (some: Lane[]): Promise<unknown> =>
      forEachAtMost(Math.max(MAX_UNDER_WAY, settings.concurrency), some, runLane);
    await sideBySide(lanes.filter((lane) => !hasSuspect(lane)));
    const suspects = lanes.filter(hasSuspect).sort((a, b) => crashesIn(a) - crashesIn(b));
    while (suspects.length > 0 && !stop.passed) await runLane(suspects.shift() as Lane);
    // Once time is up no handler starts, so nothing needs to be alone.
    for (const delivery of suspects.flat()) delivery.alone = undefined;
    await sideBySide(suspects);
  }

  /** A message that time ran out on needs its dead letter now, if the queue will not deliver it again. */
  async function settleLastChances(): Promise<void> {
    if (outcomes.size === deliveries.length) return;
    const rules = await queue.readRules();
    const due = deliveries.filter((one) => !outcomes.has(one) && isLastChance(one.history, rules, Date.now()));
    await Promise.all(
      lanesOf(due, fifo).map(async (lane) => {
        for (const delivery of lane) if (!answer.passed) note(delivery, await settler.settle(delivery, unfinished()));
      }),
    );
  }

  /** A commit that lacks what its handler staged too late needs a person. A retry would only find it committed. */
  function deadLetterLateStaging(): Promise<unknown>[] {
    const { late } = workspace;
    return [...(late.errors.size > 0 ? outcomes : [])].map(async ([delivery, { kind }]) => {
      const pk = delivery.label.pk as string;
      const error = kind === 'committed' && late.errors.get(pk);
      if (!error) return;
      const outcome = { kind: 'dead-lettered', reason: 'InvalidTransaction', error } as const;
      await sendDeadLetter(settings, delivery, outcome);
      note(delivery, outcome);
      late.withdraw(pk, error);
    });
  }

  // Asked for as time runs out, the queue's limits are at hand for whatever is still unsettled at the end.
  stop.signal.addEventListener('abort', () => queue.readRules());
  await giveUp.race(runLanes()).catch(() => {});
  await answer.race(Promise.allSettled([settleLastChances(), ...deadLetterLateStaging()])).catch(() => {});
  // SQS can put one message into a batch twice. Once either delivery has finished it, the other must not keep it queued.
  const finished = new Set<string>();
  for (const [{ record }, outcome] of outcomes) if (!isRetry(outcome)) finished.add(record.messageId);
  // A record with no outcome by now must come again, whatever its work may still achieve.
  const retries = deliveries.flatMap((delivery) => {
    const outcome = outcomes.get(delivery) ?? note(delivery, settler.settleAtOnce(delivery, unfinished()));
    const { messageId } = delivery.record;
    return isRetry(outcome) && !finished.has(messageId) ? { ...outcome, messageId } : [];
  });
  await answer.race(Promise.allSettled([acknowledge(false), outages.finish()])).catch(() => {});
  queue.close();
  workspace.close();
  return retries;
}

function lanesOf(deliveries: readonly Delivery[], fifo: boolean): Lane[] {
  return fifo ? groupBy(deliveries, ({ record }) => groupOf(record)) : deliveries.map((one) => [one]);
}

function hasSuspect(lane: Lane): boolean {
  return lane.some(({ alone }) => alone);
}

function crashesIn(lane: Lane): number {
  return Math.max(...lane.map(({ history }) => history.tries.crashes));
}

function isRetry(outcome: Outcome): outcome is Retry {
  return outcome.kind === 'retried';
}

/** A message that is put off has a turn to keep, and the rest of its batch may have slept since. */
function secondsLeft({ putOffAt }: Delivery, { delaySeconds }: Retry, now: number): number {
  return putOffAt === undefined ? delaySeconds : Math.max(1, delaySeconds - Math.floor((now - putOffAt) / 1000));
}
