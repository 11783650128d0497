import { strict as assert } from 'node:assert';
import { type BatchHandler, context, eventOf, type Payment } from './events.js';
import type { Tally } from './stub.js';
import type { Balances } from './stub-dynamodb.js';
import type { Workload } from './workloads.js';

export const COUNTS = [
  'requests',
  'requestBytes',
  'transactions',
  'plainWrites',
  'writeUnits',
  'readUnits',
  'cancelled',
  'failed',
] as const;

/** Each is for one message. */
export type Counts = Record<(typeof COUNTS)[number], number>;

/** The times are for the whole round. */
export interface Measurement extends Counts {
  readonly wallMs: number;
  readonly cpuMs: number;
}

export async function askStub(path: 'tally' | 'clear', opening: Balances = {}): Promise<Tally> {
  const response = await fetch(`${process.env.AWS_ENDPOINT_URL}/${path}`, {
    method: 'POST',
    body: JSON.stringify(opening),
  });
  return (await response.json()) as Tally;
}

/** Runs one round of a workload on a fresh stub. It throws unless the books balance afterwards. */
export async function measure(handler: BatchHandler, workload: Workload, round: number): Promise<Measurement> {
  const { name, invocations = 1, known, funds, write } = workload;
  const events = Array.from({ length: invocations }, (_, invocation) => eventOf(workload, round, invocation));
  const payments = new Map<string, Payment>(
    events.flatMap(({ Records }) => Records.map(({ messageId, body }) => [messageId, JSON.parse(body)] as const)),
  );
  const messages = payments.size;
  const accounts = funds ? [...payments.values()].flatMap(({ account, payee = account }) => [account, payee]) : [];
  const opening = Object.fromEntries(accounts.map((account) => [account, funds as number]));
  await askStub('clear', opening);
  if (known) {
    for (const event of events) await handler(event, context);
    await askStub('tally');
  }
  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  const responses = await Promise.all(events.map((event) => handler(event, context)));
  const [wallMs, { user, system }] = [performance.now() - start, process.cpuUsage(cpuBefore)];

  const { balances, overdrafts, sent, ...totals } = await askStub('tally');
  for (const { batchItemFailures } of responses) {
    for (const { itemIdentifier } of batchItemFailures) payments.delete(itemIdentifier);
  }
  assert.equal(overdrafts, 0, `${name}: an account was overdrawn`);
  assert.equal(sent, write === 'publish' ? payments.size : 0, `${name}: the wrong number of messages was sent`);
  assert.deepEqual(balances, balancesAfter(workload, opening, payments.values()), `${name}: the balances are wrong`);
  const counts = { ...totals, failed: messages - payments.size };
  const each = Object.fromEntries(COUNTS.map((count) => [count, counts[count] / messages])) as Counts;
  return { ...each, wallMs, cpuMs: (user + system) / 1000 };
}

function balancesAfter({ write }: Workload, opening: Balances, payments: Iterable<Payment>): Balances {
  const balances = { ...opening };
  const add = (account: string, cents: number): void => {
    balances[account] = (balances[account] ?? 0) + cents;
  };
  for (const { account, payee, cents } of write === 'none' ? [] : payments) {
    add(account, write === 'withdraw' || payee ? -cents : cents);
    if (payee) add(payee, cents);
  }
  return balances;
}
