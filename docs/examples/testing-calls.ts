import assert from 'node:assert/strict';
import { type CrashTestOptions, crashTest, type Harness } from 'sqs-once/testing';
import { handler, payoutHandler } from '../../handlers/shop/payouts.js';
import type { Bank } from '../../scripts/demo/bank.js';

function systemWith(bank: Bank): CrashTestOptions {
  return {
    consumers: { payouts: { handler } },
    tables: { ACCOUNTS_TABLE: { id: 'S' }, PAYOUTS_TABLE: { id: 'S' } },
    env: { BANK_URL: bank.url },
    fakes: { bank: { reset: () => bank.reset(), read: () => bank.read() } },
  };
}

async function onePayout(app: Harness): Promise<void> {
  await app.put('ACCOUNTS_TABLE', { id: 'ada', balance: 1000 });
  await app.send('payouts', { payoutId: 'p1', accountId: 'ada', cents: 250 });
}

export async function paysOnce(bank: Bank): Promise<void> {
  await crashTest(systemWith(bank), onePayout);
}

export async function neverPaysTwice(bank: Bank): Promise<void> {
  const consumers = { payouts: { handler: payoutHandler({ ifUnknown: 'dead-letter' }) } };
  const check = (): void => assert.ok(bank.read().length <= 1, 'The bank paid twice.');
  await crashTest({ ...systemWith(bank), consumers, check }, onePayout);
}
