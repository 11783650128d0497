import assert from 'node:assert/strict';
import { crashTest, type HarnessOptions, ServiceError, startHarness } from 'sqs-once/testing';
import { handler } from '../../handlers/shop/payments.js';

const system: HarnessOptions = {
  consumers: { payments: { handler, fifo: true } },
  tables: { ACCOUNTS_TABLE: { id: 'S' } },
  destinations: { receipts: 'queue' },
};
const payment = { paymentId: 'p1', accountId: 'ada', cents: 250, currency: 'EUR' };

export async function appliesOnce(): Promise<void> {
  const app = await startHarness(system);
  try {
    await app.send('payments', payment);
    await app.send('payments', payment);
    const outcomes = (await app.drain()).map(({ outcome }) => outcome);
    assert.deepEqual(outcomes, ['committed', 'duplicate']);
    assert.deepEqual(await app.items('ACCOUNTS_TABLE'), [{ id: 'ada', balance: 250 }]);
    assert.equal(app.published('receipts').length, 1);
  } finally {
    await app.stop();
  }
}

export async function survivesCrashes(): Promise<void> {
  await crashTest(system, async (app) => {
    await app.put('ACCOUNTS_TABLE', { id: 'ada', balance: 1000 });
    await app.send('payments', payment);
  });
}

export async function survivesAnOutage(): Promise<void> {
  const app = await startHarness(system);
  try {
    let refusals = 2;
    app.aws.intercept(async (request, next) => {
      if (request.operation === 'SendMessageBatch' && refusals-- > 0) throw new ServiceError('AccessDenied', 'No.');
      return next();
    });
    await app.send('payments', payment);
    await app.drain();
    assert.equal(app.published('receipts').length, 1);
  } finally {
    await app.stop();
  }
}
