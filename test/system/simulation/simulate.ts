import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { check, type Violation } from './checkers.js';
import { Consumer } from './consumer.js';
import type { Ending, Evidence } from './history.js';
import { Network } from './network.js';
import { Operations } from './operations.js';
import { Producers } from './producers.js';
import { Random } from './random.js';
import { CONSUMED, createQueue, createTables, dlqOf, LEDGER, MARKS, STORE, scan, urlOf } from './resources.js';
import { readBody, themeOf } from './scenario.js';
import type { Count, Tally } from './tally.js';
import { inVirtualTime, MINUTE_MS, START, sleep } from './virtual-time.js';
import { Witness } from './witness.js';
import { World } from './world.js';

export interface Run extends Evidence {
  readonly violations: readonly Violation[];
  readonly tally: Tally;
}

const TIME_LIMIT_MS = 48 * 60 * MINUTE_MS;

/** One run, which the seed decides in full. It takes over the process's clock, so runs go one after another. */
export async function simulate(seed: number, onTrace?: (line: string) => void): Promise<Run> {
  const random = new Random(seed);
  return inVirtualTime(random, async (isIdle) => {
    const world = new World(random, themeOf(seed), onTrace);
    const unwatch = watchProcess(world);
    try {
      const ending = await readEnding(world, await play(world, isIdle));
      const { rules, invocations, deadLetters } = world.logbook;
      const evidence = { scenario: world.scenario, history: world.history, rules, invocations, deadLetters, ending };
      countMessages(world, ending);
      return { ...evidence, violations: check(evidence), tally: world.tally };
    } finally {
      unwatch();
    }
  });
}

/** Resolves to whether all came to rest in time. */
async function play(world: World, isIdle: () => boolean): Promise<boolean> {
  const witness = new Witness(world);
  const network = new Network(world, witness);
  const producers = new Producers(world, network);
  const operations = new Operations(world, network, producers);
  await createTables(world);
  await createQueue(world, 'statements.fifo');
  for (const queue of CONSUMED) await new Consumer(world, network, witness, queue).start();
  for (const origin of world.scenario.origins) void producers.start(origin);

  // Once the faults have stopped and all is at rest, the operator redrives for as long as that gets anything done.
  let progressAtLastRedrive: number | undefined;
  while (Date.now() < START + TIME_LIMIT_MS) {
    await sleep(MINUTE_MS);
    await operations.everyMinute();
    if (Date.now() < world.quietAt || !isIdle() || (await scan(world, STORE, 'due')).length > 0) continue;
    if (CONSUMED.some((queue) => hasHiddenMessages(world, dlqOf(queue)))) continue;
    const progress = world.history.filter(({ type }) => ['applied', 'requested', 'settled'].includes(type)).length;
    if (progress === progressAtLastRedrive) return true;
    progressAtLastRedrive = progress;
    operations.redriveAll();
  }
  return false;
}

function hasHiddenMessages({ services }: World, queue: string): boolean {
  return services.peek(urlOf(queue)).some(({ visibleAt }) => visibleAt > Date.now());
}

async function readEnding(world: World, rested: boolean): Promise<Ending> {
  const numbers = async (table: string, attribute: string): Promise<Map<string, number>> =>
    new Map((await scan(world, table)).map((item) => [item.id.S, Number(item[attribute]?.N ?? 0)]));
  const jobsIn = (queue: string): string[] => world.services.peek(urlOf(queue)).map(({ Body }) => readBody(Body).job);
  const lasting = (await scan(world, STORE)).filter(({ expiresAt }) => !expiresAt);
  return {
    timesApplied: await numbers(MARKS, 'times'),
    balances: await numbers(LEDGER, 'balance'),
    stock: (await numbers(LEDGER, 'available')).get('stock') ?? 0,
    tank: (await numbers(LEDGER, 'level')).get('tank') ?? 0,
    seats: await numbers(LEDGER, 'seat'),
    quietAt: world.quietAt,
    deadLetters: new Set(CONSUMED.flatMap((queue) => jobsIn(dlqOf(queue)))),
    unfinished: [
      ...(rested ? [] : ['the run was not at rest after two days']),
      ...CONSUMED.flatMap((queue) => jobsIn(queue).map((job) => `${job} is still in ${queue}`)),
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
