import { ServiceError } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { handler as switching } from '../../../docs/examples/powertools-switch.js';
import { crashReport, handlers, payments, systemFor } from '../../../scripts/bench/crash-comparison.js';
import { start } from './setup.js';

test('Powertools applies a payment twice at 12 of 24 crash points, and loses or doubles nothing else', async () => {
  const { crashPoints, failures, unreached } = await crashReport('Powertools');

  expect([failures.length, crashPoints.length, unreached.length]).toEqual([12, 24, 0]);
  expect(failures.flatMap(({ differences }) => differences)).toEqual(
    payments.flatMap(({ cents }) => Array(4).fill(`ACCOUNTS_TABLE { id: 'ada' }: balance is ${123 + cents}, not 123`)),
  );
});

test('sqs-once ends right at all 20 crash points', async () => {
  const { crashPoints, failures, unreached } = await crashReport('sqs-once');
  expect([failures.length, crashPoints.length, unreached.length]).toEqual([0, 20, 0]);
});

/** Powertools applies the first payment, and then `next` takes over and gets all three. */
async function switchTo(next, { finishes = true } = {}) {
  let current = handlers.Powertools;
  const app = await start(systemFor((event, context) => current(event, context)));
  const restore = app.aws.intercept((request, forward) => {
    if (finishes || request.operation !== 'UpdateItem' || request.input.TableName !== 'idempotency') return forward();
    current = next;
    throw new ServiceError('AccessDeniedException', 'No.');
  });
  await app.send('payments', payments[0]);
  await app.drain();
  restore();
  current = next;
  for (const payment of payments.slice(finishes ? 0 : 1)) await app.send('payments', payment);
  await app.drain();
  return app;
}

test('after a bare switch, a message that Powertools has applied is applied again', async () => {
  const app = await switchTo(handlers['sqs-once']);
  expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 223 }]);
});

test("the manual's look-up skips what Powertools has completed", async () => {
  const app = await switchTo(switching);
  expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 123 }]);
  expect(app.published('receipts')).toHaveLength(3);
});

test("the manual's look-up dead-letters what Powertools left in progress", async () => {
  const app = await switchTo(switching, { finishes: false });
  expect(await app.items('ACCOUNTS_TABLE')).toEqual([{ id: 'ada', balance: 123 }]);
  expect(app.deadLetters('payments')).toMatchObject([{ body: payments[0], failure: { reason: 'PermanentError' } }]);
});
