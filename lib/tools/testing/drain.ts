import { DEFAULT_BACKOFF } from '../../consumer/defaults.js';
import type { MessageOutcome } from '../../consumer/report.js';
import { sweeperHandler } from '../../outbox/sweeper.js';
import type { DueItem } from '../../store/due.js';
import type { OutboxItem } from '../../store/items.js';
import { OUTBOX_QUEUE } from '../../store/keys.js';
import type { LocalAws } from '../local/index.js';
import { type Consumer, deliver } from './consumers.js';
import type { Functions, LocalFunction } from './functions.js';
import type { Tables } from './tables.js';

interface Drainable {
  readonly aws: LocalAws;
  readonly functions: Functions;
  readonly tables: Tables;
  readonly consumers: readonly Consumer[];
  /** By the queue of the `due` index that each works on. */
  readonly checkers: ReadonlyMap<string, LocalFunction>;
}

const SWEEPER: LocalFunction = { name: 'sweeper', handler: sweeperHandler };
const MAX_SWEEPS = 5;
// Both only stop a chain of messages that never ends. Retries are not counted, since the redrive policy ends them.
const BASE_ROUNDS = 500;
const ROUNDS_PER_MESSAGE = 100;
/** By this receive, a message's backoff has stopped growing. */
const LONG_WAIT_RECEIVES = 10;

export async function drain(system: Drainable): Promise<MessageOutcome[]> {
  const { aws, functions, consumers } = system;
  const outcomes: MessageOutcome[] = [];
  const sweeps = new Map<string, number>();
  const maxRounds = consumers.reduce((sum, { queue }) => sum + ROUNDS_PER_MESSAGE * queue.sentByTest, BASE_ROUNDS);

  const arrivals = (): number => consumers.reduce((sum, { queue }) => sum + queue.arrivals, 0);

  for (let rounds = 0; rounds < maxRounds; ) {
    const known = arrivals();
    let delivered = false;
    for (const consumer of consumers) {
      const batch = await deliver(aws, functions, consumer);
      outcomes.push(...(batch ?? []));
      delivered ||= batch !== undefined;
    }
    if (arrivals() > known) rounds++;
    if (delivered) continue;

    const chores = await choresOf(system);
    const times = [...consumers.map(({ queue }) => nextDelivery(aws, queue.url)), ...chores.map(({ at }) => at)];
    const next = times.reduce<number>((soonest, time = Infinity) => Math.min(soonest, time), Infinity);
    if (next === Infinity) return outcomes;
    aws.clock.advance(Math.max(0, next - aws.clock.now()));

    const due = chores.filter(({ at }) => at <= aws.clock.now());
    if (due.length > 0) rounds++;
    for (const { record } of due) if (record.kind === 'outbox') countSweep(sweeps, record);
    for (const worker of new Set(due.map(({ worker }) => worker))) {
      const result = await functions.run(worker, {});
      if (result !== 'crashed' && 'error' in result) throw result.error;
    }
  }
  throw new Error(`Messages still arrive after ${maxRounds} rounds. Do the handlers publish to each other in a loop?`);
}

/**
 * Jitter spreads messages that have waited long into batches of one, a hundred times a day each. SQS may deliver
 * late, so those wait for each other, for at most one more backoff, and come in full batches.
 */
function nextDelivery(aws: LocalAws, queueUrl: string): number | undefined {
  const soonest = aws.nextVisibleAt(queueUrl);
  if (soonest === undefined) return undefined;
  const horizon = soonest + DEFAULT_BACKOFF.maxSeconds * 1000;
  const near = aws.peek(queueUrl).filter(({ visibleAt }) => visibleAt >= soonest && visibleAt <= horizon);
  const haveWaited = near.every(({ Attributes }) => Number(Attributes.ApproximateReceiveCount) >= LONG_WAIT_RECEIVES);
  return haveWaited ? near.reduce((latest, { visibleAt }) => Math.max(latest, visibleAt), soonest) : soonest;
}

interface Chore {
  readonly record: DueItem;
  readonly worker: LocalFunction;
  readonly at: number;
}

/** Nobody here works on a parked half message, or on one whose producer has no `checkBack`. */
async function choresOf({ tables, checkers }: Drainable): Promise<Chore[]> {
  return (await tables.waiting()).flatMap((record) => {
    const queue = record.dueShard.replace(/#\d+$/, '');
    const worker = queue === OUTBOX_QUEUE ? SWEEPER : checkers.get(queue);
    // A second late, as no schedule is exact either.
    return worker ? [{ record, worker, at: record.dueAt + 1000 }] : [];
  });
}

function countSweep(sweeps: Map<string, number>, { pk, outbox, lastError }: OutboxItem): void {
  // An outbox takes a sweep for each of its timers, so only sweeps that send nothing count.
  const key = `${outbox.length}#${pk}`;
  const count = sweeps.get(key) ?? 0;
  if (count === MAX_SWEEPS) throw new Error(`The outbox of ${pk} is unsent after ${count} sweeps. ${lastError ?? ''}`);
  sweeps.set(key, count + 1);
}
