import { ServiceError } from 'sqs-once/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { STACK } from '../operations/fixture.js';
import { openShop } from '../operations/operator.js';
import { withPayouts } from '../operations/payouts.js';
import { bundleCommand } from './command.js';

const command = bundleCommand();
afterAll(command.remove);

/** A shop with a second consumer, `refunds`, on the same store. */
async function twoConsumers(context) {
  const shop = withPayouts(await openShop(context, { command }));
  const refundsUrl = await shop.createQueue('refunds');
  const refunds = { sqsOnce: 'consumer', ...shop.consumer, name: 'refunds', queueUrl: refundsUrl };
  shop.aws.registerStack('refunds', { Refunds: JSON.stringify(refunds) });
  return Object.assign(shop, { refundsUrl });
}

const reserve = (shop) => shop.deadLetter([{ id: 'p', amount: 5000 }]);

async function commitSince(shop) {
  await reserve(shop);
  shop.limit = 5000;
  await shop.deadLetter([{ id: 'p', amount: 5000 }]);
}

const exported = async (shop) => shop.file('dead.jsonl', (await shop.dlq('export')).stdout);

test("an edit leaves another subscriber's copy of the same message free to go", async (context) => {
  const shop = await twoConsumers(context);
  await shop.deadLetter([{ id: 'p', amount: 5000 }]);
  const line = (await shop.dlq('export')).objects()[0];
  const body = shop.file('new.json', '{"id":"p","amount":5}');
  await shop.dlq('redrive', '--all', '--yes', '--keep-steps', '--body-file', body, '--output', 'was.jsonl');
  expect(shop.bodies()).toHaveLength(1);

  const source = shop.arnOf(shop.refundsUrl);
  const store = { ...line.failure.store, pk: 'consumer#refunds#p' };
  const failure = { ...line.failure, consumer: 'refunds', sourceQueue: source, store };
  const copy = shop.file('copy.jsonl', JSON.stringify({ ...line, id: 'other', claimedSource: source, failure }));
  await shop.run('send', '--file', copy, '--stack', 'refunds');
  expect(shop.bodies(shop.refundsUrl)).toEqual([line.body]);
});

describe.concurrent('a dead letter for another consumer', () => {
  test.for([
    ['It has finished step reserve', reserve],
    ['Its key has been committed', commitSince],
    ['It may have finished steps', (shop) => shop.moveByPolicy({ id: 'p', amount: 5 })],
  ] as const)('needs --force: %s', async ([past, prepare], context) => {
    const shop = await twoConsumers(context);
    await prepare(shop);
    const redrive = ['redrive', '--all', '--to', 'refunds', '--keep-steps'];
    const send = ['send', '--file', await exported(shop), '--stack', 'refunds', '--keep-steps'];
    for (const { status, stderr } of [await shop.dlq(...redrive, '--yes'), await shop.run(...send)]) {
      expect(stderr).toMatch(new RegExp(`${past}, and refunds .*twice \\(--force\\)`));
      expect(status).toBe(1);
    }
    expect(shop.ids(shop.refundsUrl)).toEqual([]);

    const { stdout } = await shop.dlq(...redrive, '--dry-run', '--force');
    expect(stdout).toContain(`1 forced. ${past}`);
    expect(stdout).not.toMatch(/resume|duplicate|kept as finished/);
    await shop.run(...send, '--force');
    await shop.dlq(...redrive, '--yes', '--force');
    expect(shop.ids(shop.refundsUrl)).toEqual(['p', 'p']);
  });

  test('goes if it has done nothing, but not while the store cannot confirm that', async (context) => {
    const shop = await twoConsumers(context);
    await shop.deadLetter([{ id: 'p' }]);
    const mend = shop.on('BatchGetItem', () => Promise.reject(new ServiceError('AccessDeniedException', 'No.')));
    expect((await shop.redrive({}, { to: 'refunds' })).whys).toEqual([expect.stringContaining('could not be read')]);
    mend();
    await shop.redrive({}, { to: 'refunds' });
    expect(shop.ids(shop.refundsUrl)).toEqual(['p']);
  });

  test('is refused in a shared DLQ too, where the redrive policy has moved it', async (context) => {
    const shop = await openShop(context);
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: shop.arnOf(shop.dlqUrl), maxReceiveCount: 3 });
    await shop.createQueue('refunds', { RedrivePolicy });
    await shop.moveByPolicy({ id: 'p' });
    expect((await shop.redrive({}, { to: 'refunds' })).whys).toEqual([expect.stringContaining('applied twice')]);
    await shop.redrive({}, { to: 'payments' });
    expect(shop.ids()).toEqual(['p']);
  });
});

test('a consumer whose queue was replaced takes its own dead letters without --force', async (context) => {
  const shop = withPayouts(await openShop(context, { command }));
  await reserve(shop);
  const file = await exported(shop);
  await shop.moveByPolicy({ id: 'moved', amount: 5 });
  await shop.aws.call('sqs', 'DeleteQueue', { QueueUrl: shop.queueUrl });
  const queueUrl = await shop.createQueue('payroll');
  shop.aws.registerStack('shop', { Payments: JSON.stringify({ sqsOnce: 'consumer', ...shop.consumer, queueUrl }) });

  const redrive = ['redrive', '--all', '--to', 'payroll'];
  expect((await shop.dlq(...redrive, '--dry-run')).stdout).toContain('1 would resume');
  await shop.dlq(...redrive, '--yes');
  await shop.run('send', '--file', file, ...STACK);
  expect(shop.ids(queueUrl).sort()).toEqual(['moved', 'p', 'p']);
});
