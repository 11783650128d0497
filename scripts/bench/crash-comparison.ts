import { fileURLToPath } from 'node:url';
import { type CrashReport, CrashTestError, type CrashTestOptions, crashTest } from 'sqs-once/testing';
import { handler as sqsOnce } from '../../docs/examples/powertools-after.js';
import { handler as powertools } from '../../docs/examples/powertools-before.js';
import { countPayouts, payoutHandlers } from './payout-comparison.js';

export const handlers = { Powertools: powertools, 'sqs-once': sqsOnce };

export const payments = [100, 20, 3].map((cents, at) => ({ paymentId: `p${at + 1}`, accountId: 'ada', cents }));

/** One FIFO group, so that both handlers make their requests in one order and the counts are exact. */
export function systemFor(handler: (typeof handlers)[keyof typeof handlers]): CrashTestOptions {
  return {
    consumers: { payments: { handler, fifo: true } },
    tables: { ACCOUNTS_TABLE: { id: 'S' }, IDEMPOTENCY_TABLE: { id: 'S' } },
    destinations: { receipts: 'fifo-queue' },
    env: { IDEMPOTENCY_TABLE: 'idempotency', RECEIPTS_QUEUE_URL: { queueUrlOf: 'receipts' } },
    // Powertools' own records, left out as our store is.
    ignore: ['IDEMPOTENCY_TABLE'],
  };
}

export function crashReport(name: keyof typeof handlers): Promise<CrashReport> {
  return crashTest(systemFor(handlers[name]), async (app) => {
    for (const payment of payments) await app.send('payments', payment, { groupId: payment.accountId });
  }).catch((error) => (error instanceof CrashTestError ? error.report : Promise.reject(error)));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const summary: Record<string, object> = {};
  for (const name of ['Powertools', 'sqs-once'] as const) {
    const { crashPoints, failures } = await crashReport(name);
    summary[name] = { 'crash points': crashPoints.length, 'wrong end states': failures.length };
    console.log(name);
    for (const point of crashPoints) {
      const failure = failures.find(({ crashPoint }) => crashPoint === point);
      console.log(failure ? `  WRONG ${point}\n          ${failure.differences.join('; ')}` : `  ok    ${point}`);
    }
  }
  console.table(summary);

  console.log('A payout through a bank that has no idempotency keys');
  const payouts: Record<string, object> = {};
  for (const name of Object.keys(payoutHandlers))
    payouts[name] = await countPayouts(name as keyof typeof payoutHandlers);
  console.table(payouts);
}
