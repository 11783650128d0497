import { crashTest, startHarness } from 'sqs-once/testing';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { neverPaysTwice, paysOnce } from '../../docs/examples/testing-calls.js';
import { handler, payoutHandler } from '../../handlers/shop/payouts.js';
import { Bank, LIMIT_CENTS } from '../../scripts/demo/bank.js';

let bank;
beforeEach(async () => {
  bank = await Bank.open();
});
afterEach(() => bank.close());

const systemOf = (handler, BANK_URL = bank.url) => ({
  consumers: { payouts: { handler } },
  tables: { ACCOUNTS_TABLE: { id: 'S' }, PAYOUTS_TABLE: { id: 'S' } },
  env: { BANK_URL },
  fakes: { bank },
});

async function payOut(app, ...amounts) {
  await app.put('ACCOUNTS_TABLE', { id: 'ada', balance: 5000 });
  for (const [at, cents] of amounts.entries())
    await app.send('payouts', { payoutId: `p${at}`, accountId: 'ada', cents });
  await app.drain();
}

async function start(system) {
  const app = await startHarness(system);
  onTestFinished(app.stop);
  return app;
}

test('at every crash point the bank pays once, and a declined payout releases its reservation', async () => {
  const { crashPoints } = await crashTest(systemOf(handler), async (app) => {
    await payOut(app, 700, LIMIT_CENTS + 1);
    expect(bank.read()).toMatchObject([{ accountId: 'ada', cents: 700 }]);
    expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 4300 }]);
    expect(await app.items('PAYOUTS_TABLE')).toMatchObject([{ status: 'paid' }, { status: 'declined' }]);
    expect(app.deadLetters('payouts')).toEqual([]);
  });

  expect(crashPoints).toContain('before POST by payouts on 127.0.0.1 /transfers');
  expect(crashPoints).toContain('after POST by payouts on 127.0.0.1 /transfers (call 2)');
}, 120_000);

test("with 'dead-letter', the bank never pays twice, and an operator is asked", async () => {
  const asked = new Set();
  const check = async (app) => {
    const [letter] = app.deadLetters('payouts');
    expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 4300 }]);
    expect(bank.read().length).toBeOneOf(letter ? [0, 1] : [1]);
    if (letter) asked.add(`${letter.failure.reason}, paid ${bank.read().length}`);
  };
  await crashTest({ ...systemOf(payoutHandler({ ifUnknown: 'dead-letter' })), check }, (app) => payOut(app, 700));

  expect(asked).toEqual(new Set(['CallOutcomeUnknown, paid 0', 'CallOutcomeUnknown, paid 1']));
}, 120_000);

test("with 'repeat', the crash test shows that this bank pays twice", async () => {
  const running = crashTest(systemOf(payoutHandler({ ifUnknown: 'repeat' })), (app) => payOut(app, 700));
  await expect(running).rejects.toThrow(/Crash after POST by payouts.*\n {2}- bank: extra .*cents: 700/);
}, 120_000);

test('a payout that would overdraw never reaches the bank', async () => {
  const app = await start(systemOf(handler));
  await payOut(app, 2000, 2000, 2000);

  expect(bank.read()).toHaveLength(2);
  expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 1000 }]);
  expect(app.deadLetters('payouts')).toMatchObject([{ failure: { reason: 'ConditionFailed' } }]);
});

test('without a bank, a payout is dead-lettered and nothing is reserved', async () => {
  const app = await start(systemOf(handler, ''));
  await payOut(app, 700);

  expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 5000 }]);
  expect(app.deadLetters('payouts')).toMatchObject([{ failure: { errorMessage: expect.stringContaining('bankUrl') } }]);
});

test.each([paysOnce, neverPaysTwice])("the manual's crash test %o passes", (example) => example(bank), 120_000);
