import type { Random } from './random.js';

/** `statements.fifo` has no consumer: it shows what a FIFO consumer sent, and in which order. */
export type QueueName = 'orders' | 'payments.fifo' | 'receipts' | 'statements.fifo';

export const ACCOUNTS = ['a', 'b', 'c'];

/** A message, or a producer's transaction, with all that it should bring about. */
export interface Job {
  readonly id: string;
  /** The dedup key: its id, unless it reuses another job's. */
  readonly key: string;
  /** Absent for a producer's own transaction. */
  readonly queue?: QueueName;
  /** Also its FIFO group. */
  readonly account: string;
  readonly amount: number;
  readonly work: 'mark' | 'add' | 'read-update' | 'read-put' | 'transfer' | 'take-stock';
  /** Its transaction is conditional on this other job having been applied. */
  readonly needs?: string;
  /** Why it can never be applied. */
  readonly flaw?: 'poison' | 'garbled' | 'empty-key' | 'wrong-operand' | 'throws' | 'postpones' | 'hangs' | 'kills';
  readonly publishes: readonly Job[];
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
    | 'deadly messages';
  readonly origins: readonly Origin[];
  readonly jobs: ReadonlyMap<string, Job>;
  readonly stock: number;
}

const WORK: readonly Job['work'][] = ['mark', 'add', 'add', 'read-update', 'read-put', 'transfer', 'take-stock'];
/** One try is enough to tell that these can never be applied. */
export const PERMANENT_FLAWS: readonly Job['flaw'][] = ['poison', 'garbled', 'empty-key'];
const FLAWS: readonly Job['flaw'][] = [...PERMANENT_FLAWS, 'wrong-operand', 'throws'];
const DEADLY_FLAWS: readonly Job['flaw'][] = ['kills', 'kills', 'kills', 'hangs', 'throws', 'postpones'];
const HALVES: readonly Origin['via'][] = ['half', 'half', 'half', 'half', 'half', 'rolled-back half', 'unfenced half'];

/** A run that dwells on one part meets races that a little of everything would hardly ever set up. */
const THEMES: readonly Scenario['theme'][] = [
  'mixed',
  'mixed',
  'crowded batch',
  'FIFO chain',
  'half messages',
  'producer chain',
  'long outage',
  'long outage',
  'deadly messages',
];

export function drawScenario(random: Random): Scenario {
  const theme = random.pick(THEMES);
  const jobs = new Map<string, Job>();
  const accounts = ACCOUNTS.slice(0, random.between(1, ACCOUNTS.length));
  const kindsOfWork = random.shuffled(WORK).slice(0, random.between(2, WORK.length));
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
      work: random.pick(queue ? kindsOfWork : ['mark', 'add', 'read-update']),
      publishes: given.publishes ?? publishedBy(queue, account),
      ...given,
    };
    jobs.set(id, made);
    return made;
  }

  function publishedBy(queue: QueueName | undefined, account: string): Job[] {
    const upTo = (counts: number[], to: QueueName): Job[] =>
      Array.from({ length: random.pick(counts) }, () => job(to, { account }));
    if (theme === 'crowded batch') return queue === 'orders' ? upTo([0, 0, 1], 'statements.fifo') : [];
    if (theme === 'FIFO chain') return queue === 'payments.fifo' ? upTo([1, 1, 2], 'statements.fifo') : [];
    if (theme === 'producer chain') return queue ? [] : upTo([1, 1, 2], 'statements.fifo');
    if (theme === 'long outage' || theme === 'deadly messages') return upTo([0, 0, 1], 'statements.fifo');
    if (queue === 'orders') return [...upTo([0, 0, 0, 1], 'payments.fifo'), ...upTo([0, 0, 1], 'receipts')];
    if (queue === 'payments.fifo') return [...upTo([0, 1], 'statements.fifo'), ...upTo([0, 0, 0, 1], 'receipts')];
    return queue ? [] : [...upTo([1], 'receipts'), ...upTo([0, 0, 0, 2], 'payments.fifo')];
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
    if (made.work !== 'take-stock') sound.push(made);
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
  }[theme]();
  return { theme, origins, jobs, stock: random.between(50, 300) };
}

/** `run` tells the runs of a handler apart: only what the committed one published may arrive. */
export function bodyOf({ id, key, flaw }: Job, run?: number): string {
  const json = JSON.stringify({ id, key, run });
  return flaw === 'garbled' ? json.slice(0, -1) : json;
}

export function readBody(body: string): { job: string; run?: number } {
  const { id, run } = JSON.parse(body.endsWith('}') ? body : `${body}}`);
  return { job: id, run };
}

/** The account that a transfer takes from. */
export function payerOf({ account }: Job): string {
  return account === 'a' ? 'b' : 'a';
}
