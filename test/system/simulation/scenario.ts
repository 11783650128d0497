import type { Random } from './random.js';

/** `statements.fifo` has no consumer: it shows what a FIFO consumer sent, and in which order. */
export type QueueName = 'orders' | 'payments.fifo' | 'receipts' | 'statements.fifo';

export const ACCOUNTS = ['a', 'b', 'c'];

/** A message, or a producer's transaction, with all that it should bring about. */
export interface Job {
  readonly id: string;
  /** The dedup key: its id, unless it reuses another job's. */
  readonly key: string;
  /** Absent for a step, and for a producer's own transaction. */
  readonly queue?: QueueName;
  /** Also its FIFO group. */
  readonly account: string;
  readonly amount: number;
  /** `draw` and `fill` change a tank within bounds. `book` takes its account's next seat, under a lock. */
  readonly work: 'mark' | 'add' | 'read-update' | 'read-put' | 'transfer' | 'take-stock' | 'draw' | 'fill' | 'book';
  /** Its transaction is conditional on this other job having been applied. */
  readonly needs?: string;
  /** Why it can never be applied. */
  readonly flaw?: 'poison' | 'garbled' | 'empty-key' | 'wrong-operand' | 'throws' | 'postpones' | 'hangs' | 'kills';
  readonly publishes: readonly Job[];
  /** It is published as a timer, this far ahead. */
  readonly afterMs?: number;
  /** The steps and calls that come before its own work. Those of one inner list run side by side. */
  readonly flow?: readonly (readonly Part[])[];
}

/** A step, which has a job of its own under the same id, or a call. */
export interface Part {
  readonly id: string;
  readonly kind: 'step' | 'call that repeats' | 'call that dead-letters' | 'call that looks up';
  /** The id of the step that the handler takes if this one's bound is broken, or the bank declines this call. */
  readonly compensation?: string;
}

/** Where a tree of jobs enters. An `unfenced` half message has a `check` that says rollback without storing it. */
export interface Origin {
  readonly via: 'sender' | 'transaction' | 'half' | 'rolled-back half' | 'unfenced half';
  readonly atMs: number;
  readonly job: Job;
}

export interface Scenario {
  readonly theme:
    | 'mixed'
    | 'crowded batch'
    | 'FIFO chain'
    | 'half messages'
    | 'producer chain'
    | 'long outage'
    | 'deadly messages'
    | 'steps and calls'
    | 'timers'
    | 'guarded data';
  readonly origins: readonly Origin[];
  readonly jobs: ReadonlyMap<string, Job>;
  /** Also what the tank, which starts empty, can hold. */
  readonly stock: number;
}

const WORK: readonly Job['work'][] = ['mark', 'add', 'add', 'read-update', 'read-put', 'transfer', 'take-stock'];
const GUARDED_WORK: readonly Job['work'][] = ['draw', 'draw', 'draw', 'fill', 'fill', 'fill', 'book', 'book'];
const CALLS: readonly Part['kind'][] = ['call that repeats', 'call that dead-letters', 'call that looks up'];
// A standard queue can hide a message for 900 seconds.
const TIMER_SECONDS = [-5, 2, 90, 890, 910, 1800, 3600];
/** One try is enough to tell that these can never be applied. */
export const PERMANENT_FLAWS: readonly Job['flaw'][] = ['poison', 'garbled', 'empty-key'];
const FLAWS: readonly Job['flaw'][] = [...PERMANENT_FLAWS, 'wrong-operand', 'throws'];
const DEADLY_FLAWS: readonly Job['flaw'][] = ['kills', 'kills', 'kills', 'hangs', 'throws', 'postpones'];
const HALVES: readonly Origin['via'][] = ['half', 'half', 'half', 'half', 'half', 'rolled-back half', 'unfenced half'];

/** A run that dwells on one part meets races that a little of everything would hardly ever set up. */
export const THEMES: readonly Scenario['theme'][] = [
  'mixed',
  'mixed',
  'crowded batch',
  'FIFO chain',
  'half messages',
  'producer chain',
  'long outage',
  'long outage',
  'deadly messages',
  'steps and calls',
  'steps and calls',
  'timers',
  'guarded data',
];

export function themeOf(seed: number): Scenario['theme'] {
  return THEMES[seed % THEMES.length] as Scenario['theme'];
}

export function drawScenario(random: Random, theme: Scenario['theme']): Scenario {
  const jobs = new Map<string, Job>();
  const accounts = ACCOUNTS.slice(0, random.between(1, ACCOUNTS.length));
  const allWork = theme === 'guarded data' ? GUARDED_WORK : WORK;
  const kindsOfWork = random.shuffled(allWork).slice(0, random.between(2, allWork.length));
  if (theme === 'crowded batch') kindsOfWork.push('add', 'add', 'add');
  const several = <T>(low: number, high: number, make: () => T): T[] =>
    Array.from({ length: random.between(low, high) }, make);
  let serial = 0;

  function job(queue: QueueName | undefined, given: Partial<Job> = {}): Job {
    const id = `job-${++serial}`;
    const account = given.account ?? random.pick(accounts);
    const made: Job = {
      id,
      key: id,
      queue,
      account,
      amount: random.between(1, 99),
      work: random.pick(queue || theme === 'guarded data' ? kindsOfWork : ['mark', 'add', 'read-update']),
      publishes: given.publishes ?? publishedBy(queue, account),
      ...given,
    };
    jobs.set(id, made);
    return made;
  }

  function publishedBy(queue: QueueName | undefined, account: string): Job[] {
    const upTo = (counts: number[], to: QueueName): Job[] =>
      Array.from({ length: random.pick(counts) }, () => job(to, { account }));
    if (theme === 'guarded data') return [];
    if (theme === 'timers' || theme === 'steps and calls') {
      if (queue === 'receipts' || queue === 'statements.fifo') return [];
      const [most, timerChance] = theme === 'timers' ? [3, 0.7] : [1, 0.2];
      return several(0, most, () =>
        job(random.pick(['receipts', 'statements.fifo']), {
          account,
          afterMs: random.chance(timerChance) ? 1000 * random.pick(TIMER_SECONDS) + random.between(0, 999) : undefined,
        }),
      );
    }
    if (theme === 'crowded batch') return queue === 'orders' ? upTo([0, 0, 1], 'statements.fifo') : [];
    if (theme === 'FIFO chain') return queue === 'payments.fifo' ? upTo([1, 1, 2], 'statements.fifo') : [];
    if (theme === 'producer chain') return queue ? [] : upTo([1, 1, 2], 'statements.fifo');
    if (theme === 'long outage' || theme === 'deadly messages') return upTo([0, 0, 1], 'statements.fifo');
    if (queue === 'orders') return [...upTo([0, 0, 0, 1], 'payments.fifo'), ...upTo([0, 0, 1], 'receipts')];
    if (queue === 'payments.fifo') return [...upTo([0, 1], 'statements.fifo'), ...upTo([0, 0, 0, 1], 'receipts')];
    return queue ? [] : [...upTo([1], 'receipts'), ...upTo([0, 0, 0, 2], 'payments.fifo')];
  }

  function withFlow(queue: QueueName | undefined): Job {
    const account = random.pick(accounts);
    const step = (work: Job['work']): string => job(undefined, { account, work }).id;
    const compensated = (): Pick<Part, 'compensation'> => ({ compensation: step('add') });
    const part = (): Part => {
      if (random.chance(0.55)) {
        return { id: `call-${++serial}`, kind: random.pick(CALLS), ...(random.chance(0.35) && compensated()) };
      }
      const work = random.pick<Job['work']>(['add', 'read-update', 'transfer', 'book', 'draw', 'fill']);
      return { id: step(work), kind: 'step', ...(tankChange({ work, amount: 1 }) !== 0 && compensated()) };
    };
    const flow = several(1, 3, () => several(1, random.pick([1, 2, 3]), part));
    return job(queue, { account, flow, flaw: queue && random.chance(0.05) ? 'poison' : undefined });
  }

  const sound: Job[] = [];
  function incoming(queue: QueueName): Job {
    if (random.chance(0.08)) return job(queue, { flaw: random.pick(FLAWS), work: 'add' });
    const earlier = sound.at(-1);
    if (earlier && random.chance(0.08)) return job(queue, { needs: earlier.id });
    // Either of the two may win the key, so nothing may need the first.
    if (earlier && random.chance(0.05) && ![...jobs.values()].some(({ needs }) => needs === earlier.id)) {
      return job(earlier.queue, { key: sound.pop()?.key });
    }
    const made = job(queue);
    if (made.work !== 'take-stock' && tankChange(made) === 0) sound.push(made);
    return made;
  }

  // In bursts, so that batches fill and instances meet on the same items.
  const bursts = several(1, theme === 'mixed' ? 2 : 1, () => random.between(0, 50_000));
  const origin = (via: Origin['via'], root: Job): Origin => ({
    via,
    atMs: random.pick(bursts) + random.between(0, 60),
    job: root,
  });
  const sent = (...queues: QueueName[]): Origin => origin('sender', incoming(random.pick(queues)));
  const half = (...queues: QueueName[]): Origin =>
    origin(random.pick(HALVES), job(undefined, { work: 'mark', publishes: [job(random.pick(queues))] }));
  const produced = (): Origin =>
    random.chance(0.6) ? origin('transaction', job(undefined)) : half('receipts', 'payments.fifo');

  const target = random.pick<QueueName>(['orders', 'orders', 'payments.fifo']);
  const deadly = (): Origin => origin('sender', job(target, { flaw: random.pick(DEADLY_FLAWS), work: 'add' }));
  const straggler = (): Origin => ({ ...sent(target), atMs: random.between(0, 20 * 60_000) });

  const inTurn = (): Origin => ({
    ...(random.chance(0.7) ? origin('transaction', job(undefined)) : half('statements.fifo')),
    atMs: random.between(0, random.pick([5000, 60_000, 200_000])),
  });

  const flowing = (): Origin =>
    random.chance(0.3) ? origin('transaction', withFlow(undefined)) : origin('sender', withFlow(target));
  const anywhere = (): Origin =>
    random.chance(0.25) ? origin('transaction', job(undefined)) : sent('orders', 'orders', 'payments.fifo');

  const origins = {
    mixed: () => [...several(2, 5, () => sent('orders', 'payments.fifo')), ...several(1, 3, produced)],
    'crowded batch': () => several(6, 12, () => sent('orders')),
    'FIFO chain': () => several(4, 8, () => sent('payments.fifo')),
    'half messages': () => several(4, 8, () => half('statements.fifo')),
    'producer chain': () => several(4, random.pick([8, 8, 16]), inTurn),
    'long outage': () => [
      ...several(3, 8, () => sent(target)),
      ...several(0, 2, straggler),
      ...several(0, 1, produced),
    ],
    'deadly messages': () => [...several(2, 7, () => sent(target)), ...several(1, 2, deadly)],
    'steps and calls': () => several(1, 3, flowing),
    timers: () => several(2, 4, anywhere),
    'guarded data': () => several(6, 14, anywhere),
  }[theme]();
  return { theme, origins, jobs, stock: random.between(50, 300) };
}

/** `run` tells the runs of a handler apart: only what the committed one published may arrive. */
export function bodyOf({ id, key, flaw }: Job, run?: number, dueAt?: number): string {
  const json = JSON.stringify({ id, key, run, dueAt });
  return flaw === 'garbled' ? json.slice(0, -1) : json;
}

export function readBody(body: string): { job: string; run?: number; dueAt?: number } {
  const { id, run, dueAt } = JSON.parse(body.endsWith('}') ? body : `${body}}`);
  return { job: id, run, dueAt };
}

export function tankChange({ work, amount }: Pick<Job, 'work' | 'amount'>): number {
  if (work === 'draw') return -amount;
  return work === 'fill' ? amount : 0;
}

export function partsOf({ flow = [] }: Job): Part[] {
  return flow.flat();
}

/** With those that compensate. */
export function stepIdsOf(job: Job): string[] {
  return partsOf(job).flatMap(({ id, kind, compensation = [] }) => [kind === 'step' ? id : [], compensation].flat());
}

/** The account that a transfer takes from. */
export function payerOf({ account }: Job): string {
  return account === 'a' ? 'b' : 'a';
}
