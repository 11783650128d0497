import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { check, type Violation } from './checkers.js';
import { Consumer } from './consumer.js';
import type { Saboteur } from './deliberate-faults/saboteur.js';
import { all, type Ending, type Evidence, type Happening } from './history.js';
import { mayBeWithdrawn } from './named-timer-checkers.js';
import { Network } from './network.js';
import { Operator } from './operator.js';
import { Producers } from './producers.js';
import { Random } from './random.js';
import { booksOf, CONSUMED, createQueue, createTables, dlqOf, LEDGER, MARKS, STORE, scan, urlOf } from './resources.js';
import { partsOf, readBody, themeOf } from './scenario.js';
import { Schedules } from './schedules.js';
import type { Count, Tally } from './tally.js';
import { DAY_MS, HOUR_MS, inVirtualTime, MINUTE_MS, sleep } from './virtual-time.js';
import { Witness } from './witness.js';
import { World } from './world.js';

export interface Run extends Evidence {
  readonly violations: readonly Violation[];
  readonly tally: Tally;
}

export interface Extras {
  readonly onTrace?: (line: string) => void;
  readonly saboteur?: Saboteur;
}

/** Counted from the end of the faults. */
const TIME_LIMIT_MS = 2 * DAY_MS;
/** Far more than a sound run has. One that goes round in circles is cut short. */
const MOST_HAPPENINGS = 5000;
/** The longest that the operator goes without a look at the store. */
const LONGEST_PAUSE_MINUTES = 60;

const PROGRESS: readonly Happening['type'][] = [
  'applied',
  'requested',
  'settled',
  'to be edited',
  'to be discarded',
  'void letter discarded',
];

/** One run, which the seed decides in full. It takes over the process's clock, so runs go one after another. */
export async function simulate(seed: number, { onTrace, saboteur }: Extras = {}): Promise<Run> {
  const random = new Random(seed);
  return inVirtualTime(random, async (nextWorkAt) => {
    const world = new World(random, themeOf(seed), onTrace, saboteur);
    const unwatch = watchProcess(world);
    try {
      const ending = await readEnding(world, await play(world, nextWorkAt));
      const { scenario, outages, history } = world;
      const { rules, invocations, deadLetters } = world.logbook;
      const evidence = { scenario, outages, history, rules, invocations, deadLetters, ending };
      countMessages(world, ending);
      countRaces(world, evidence);
      return { ...evidence, violations: check(evidence), tally: world.tally };
    } finally {
      unwatch();
    }
  });
}

/** Resolves to whether all came to rest in time. */
async function play(world: World, nextWorkAt: () => number): Promise<boolean> {
  const witness = new Witness(world);
  const network = new Network(world, witness);
  const producers = new Producers(world, network);
  const schedules = new Schedules(world, network, producers);
  const operator = new Operator(world, network, producers);
  await createTables(world);
  await createQueue(world, 'statements.fifo');
  for (const queue of CONSUMED) await new Consumer(world, network, witness, queue).start();
  for (const origin of world.scenario.origins) void producers.start(origin);

  // Once the faults have stopped and all is at rest, the operator redrives for as long as that gets anything done.
  const progressAtRedrives: number[] = [];
  const hasCalls = [...world.scenario.jobs.values()].flatMap(partsOf).some(({ kind }) => kind === 'call');
  let minutes = 1;
  while (Date.now() < world.quietAt + TIME_LIMIT_MS && world.history.length < MOST_HAPPENINGS) {
    await sleep(minutes * MINUTE_MS);
    const wholeIndex = await scan(world, STORE, 'due');
    const index = wholeIndex.filter(({ dueShard }) => !dueShard.S.startsWith('retry#'));
    schedules.everyMinute(index);
    await operator.everyMinute(wholeIndex);
    const nextAt = Math.min(nextWorkAt(), ...index.map(({ dueAt }) => Number(dueAt.N)));
    const isAtRest = nextAt === Infinity && Date.now() >= world.quietAt;
    minutes = world.stormy || isAtRest ? 1 : minutesUntil(nextAt);
    if (!isAtRest || CONSUMED.some((queue) => hasHiddenMessages(world, dlqOf(queue)))) continue;

    // Only once a letter says that its steps have changed can the operator keep them.
    const diagnosed = new Set(all(world.history, 'steps changed').map(({ job }) => job)).size;
    const progress = diagnosed + world.history.filter(({ type }) => PROGRESS.includes(type)).length;
    const fruitless = progressAtRedrives.filter((before) => before === progress).length;
    if (fruitless > 0) {
      // A call may wait for a slow bank, and a queue with few receives does not wait with it.
      const mayBeWaiting = hasCalls && fruitless === 1;
      if (!mayBeWaiting) return true;
      await sleep(HOUR_MS);
    }
    progressAtRedrives.push(progress);
    operator.emptyDlqs();
  }
  return false;
}

/** Minutes in which nothing can happen are skipped, which is what lets a run span days. */
function minutesUntil(time: number): number {
  return Math.max(1, Math.min(Math.ceil((time - Date.now()) / MINUTE_MS), LONGEST_PAUSE_MINUTES));
}

function hasHiddenMessages({ services }: World, queue: string): boolean {
  return services.peek(urlOf(queue)).some(({ visibleAt }) => visibleAt > Date.now());
}

async function readEnding(world: World, rested: boolean): Promise<Ending> {
  const numbers = async (table: string, attribute: string): Promise<Map<string, number>> =>
    new Map((await scan(world, table)).map((item) => [item.id.S, Number(item[attribute]?.N ?? 0)]));
  const jobsIn = (queue: string): string[] => world.services.peek(urlOf(queue)).map(({ Body }) => readBody(Body).job);
  const debits = await numbers(LEDGER, 'debited');
  const inSql = [...world.postgres.marks].map(([job, runs]) => [job, runs.length] as const);
  const lasting = (await scan(world, STORE)).filter(({ expiresAt }) => !expiresAt);
  return {
    timesApplied: new Map([...(await numbers(MARKS, 'times')), ...inSql]),
    balances: await numbers(LEDGER, 'balance'),
    debits: new Map([...world.scenario.jobs.values()].map((job) => [job.id, debits.get(booksOf(job).Key.id) ?? 0])),
    stock: (await numbers(LEDGER, 'available')).get('stock') ?? 0,
    tank: (await numbers(LEDGER, 'level')).get('tank') ?? 0,
    seats: await numbers(LEDGER, 'seat'),
    quietAt: world.quietAt,
    deadLetters: new Set(CONSUMED.flatMap((queue) => jobsIn(dlqOf(queue)))),
    unfinished: [
      ...(rested ? [] : ['the run did not come to rest']),
      ...CONSUMED.flatMap((queue) => jobsIn(queue).map((job) => `${job} is still in ${queue}`)),
      ...[...world.postgres.sessions].flatMap(({ holdsLock }) => (holdsLock ? 'an SQL transaction is still open' : [])),
      ...lasting.map(({ pk }) => `the record ${pk.S} will never expire`),
    ],
    accidents: world.accidents,
  };
}

function countMessages({ scenario, history, tally }: World, ending: Ending): void {
  const arrived = new Set(history.flatMap(({ type, job }) => (type === 'arrived' ? job : [])));
  const sources = new Map<string, Count>();
  for (const { via, job } of scenario.origins) {
    const source = via === 'transaction' ? 'published by `producer.transaction`' : 'published as a half message';
    if (via === 'sender') sources.set(job.id, 'sent by a foreign sender');
    else for (const { id } of job.publishes) sources.set(id, source);
  }
  for (const id of arrived) {
    tally.add(sources.get(id) ?? 'published by a consumer');
    if (ending.timesApplied.has(id)) tally.add('applied by a consumer');
    else if (ending.deadLetters.has(id)) tally.add('left unapplied in the DLQ');
    else if (scenario.jobs.get(id)?.queue === 'statements.fifo') tally.add('reached the queue with no consumer');
  }
}

function countRaces({ scenario, history, tally }: World, evidence: Evidence): void {
  for (const job of scenario.jobs.values()) {
    if (job.queue === 'statements.fifo' || !mayBeWithdrawn(evidence, job)) continue;
    const when = all(history, 'arrived', job.id).length > 0 ? 'after' : 'before';
    const hasFired = evidence.ending.timesApplied.has(job.id);
    tally.add(hasFired ? 'named timer that beat its withdrawal' : `named timer withdrawn ${when} it was sent`);
  }
}

/** Silences the metrics, and listens where the runtime speaks to the whole process. Returns the way back. */
function watchProcess(world: World): () => void {
  const onRejection = (error: unknown): void => void world.accidents.push(`unhandled rejection: ${error}`);
  // Failures are counted from each instance's log. These two outcomes have no log line.
  const onOutcome = (message: unknown): void => {
    const { outcome, reason } = message as { outcome: string; reason?: string };
    if (outcome === 'duplicate') world.count('duplicate acknowledged');
    if (reason === 'HeldBack') world.count('held back behind its FIFO group');
  };
  const metrics = process.env.ONCE_METRICS ?? '';
  process.env.ONCE_METRICS = 'false';
  process.on('unhandledRejection', onRejection);
  subscribe('sqs-once:outcome', onOutcome);
  return () => {
    process.env.ONCE_METRICS = metrics;
    process.off('unhandledRejection', onRejection);
    unsubscribe('sqs-once:outcome', onOutcome);
  };
}
