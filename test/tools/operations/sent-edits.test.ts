import { ServiceError } from 'sqs-once/testing';
import { describe, expect, test } from 'vitest';
import { REMEDIES } from '../../../lib/tools/cli/remedies.js';
import { leftovers, Tally } from '../../../lib/tools/operations/tally.js';
import { openShop } from './operator.js';

const body = JSON.stringify({ id: 'right', amount: 100 });
const denied = () => Promise.reject(new ServiceError('AccessDenied', 'No'));
const unconfirmed = (input, next) =>
  next(input).then(() => Promise.reject(new ServiceError('InternalError', 'Lost', { status: 500 })));

async function openWithTypo(context) {
  const shop = await openShop(context);
  await shop.deadLetter([{ id: 'typo', amount: 100 }]);
  return shop;
}

describe.concurrent.for([
  ['its delete is refused', 'DeleteMessageBatch', denied],
  ['its send is not confirmed', 'SendMessageBatch', unconfirmed],
])('after an edit to another key, when %s,', ([, operation, fault]) => {
  async function editHalfway(context) {
    const shop = await openWithTypo(context);
    const mend = shop.on(operation, fault);
    const tally = new Tally(REMEDIES, 'moved');
    await shop.redrive({}, { body, onVerdict: (verdict) => tally.add(verdict) }).catch(() => {});
    mend();
    await shop.consume();
    shop.aws.clock.advance(1_000_000);
    expect(await shop.balance()).toBe(100);
    return { shop, said: tally.remarks().map(({ text }) => text) };
  }

  test.for([undefined, '{"id":"third","amount":100}'])(
    'the original stays, as does the edit %s',
    async (other, context) => {
      const { shop, said } = await editHalfway(context);
      expect(said).toEqual([expect.stringContaining('Do not redrive the original.')]);
      for (const dryRun of [true, false]) {
        const { whys } = await shop.redrive({}, { body: other, dryRun });
        expect(whys).toEqual([expect.stringMatching(/^An edit of it may have been sent.*--force/)]);
      }
      await shop.consume();
      expect(await shop.balance()).toBe(100);
      expect((await shop.redrive({}, { body: other, dryRun: true, force: true })).verdicts).toMatchObject([
        { outcome: 'would-move', risk: expect.stringContaining('An edit of it') },
      ]);
    },
  );

  test('the same edit goes, and is applied once', async (context) => {
    const { shop } = await editHalfway(context);
    expect((await shop.redrive({}, { body })).verdicts).toMatchObject([{ outcome: 'moved' }]);
    await shop.consume();
    expect(await shop.balance()).toBe(100);
  });
});

test.for(['entry', 'request'])('an edit whose %s SQS refuses leaves the original free to go', async (part, context) => {
  const shop = await openWithTypo(context);
  const mend = part === 'entry' ? shop.refuseSends('right') : shop.on('SendMessageBatch', denied);
  await shop.redrive({}, { body }).catch(() => {});
  mend();
  expect(shop.ids()).toEqual([]);
  expect((await shop.redrive()).verdicts).toMatchObject([{ outcome: 'moved' }]);
});

test.for([
  ['an edit', 'PutItem', body],
  ['the original', 'BatchGetItem', undefined],
])('%s goes although the store refuses %s, and says so', async ([, operation, body], context) => {
  const shop = await openWithTypo(context);
  shop.on(operation, denied);
  const result = await shop.redrive({}, { body });
  expect(result.verdicts).toMatchObject([{ outcome: 'moved' }]);
  expect(leftovers(result, REMEDIES)).toMatchObject([
    { text: expect.stringContaining('The store failed'), uncertain: true },
  ]);
});

test('an edit stays while the store cannot be read', async (context) => {
  const shop = await openWithTypo(context);
  shop.on('BatchGetItem', denied);
  expect((await shop.redrive({}, { body, keepSteps: true })).whys).toEqual([expect.stringMatching(/^Only its store/)]);
});

test('an edit stays if the original has been applied meanwhile', async (context) => {
  const shop = await openWithTypo(context);
  await shop.put(shop.queueUrl, { id: 'typo', amount: 100 });
  await shop.consume();
  expect((await shop.redrive({}, { body })).whys).toEqual([expect.stringMatching(/^It has been applied.*--force/)]);
});

test('an edit is not repeated once the original has been applied', async (context) => {
  const shop = await openWithTypo(context);
  const mend = shop.on('SendMessageBatch', () =>
    Promise.reject(new ServiceError('InternalError', 'Lost', { status: 500 })),
  );
  await shop.redrive({}, { body }).catch(() => {});
  mend();
  await shop.put(shop.queueUrl, { id: 'typo', amount: 100 });
  await shop.consume();
  shop.aws.clock.advance(1_000_000);
  expect((await shop.redrive({}, { body })).whys).toEqual([expect.stringMatching(/^It has been applied/)]);
});

test.for([
  ['DeleteMessageBatch', denied],
  ['SendMessageBatch', unconfirmed],
])('an edit stays if the original is back in its queue, after %s failed', async ([operation, fault], context) => {
  const shop = await openWithTypo(context);
  const mend = shop.on(operation, fault);
  await shop.redrive().catch(() => {});
  mend();
  shop.aws.clock.advance(1_000_000);
  expect((await shop.redrive({}, { body })).whys).toEqual([expect.stringMatching(/^It may have been sent back/)]);
  await shop.consume();
  expect(await shop.balance()).toBe(100);
});

test("an edit holds back its sender's duplicate, and no other message under that key", async (context) => {
  const shop = await openShop(context);
  const typo = { id: 'typo', amount: 100 };
  await shop.deadLetter([typo]);
  await shop.deadLetter([typo]);
  const [first] = await shop.deadLetter([{ ...typo, amount: 7 }]);
  await shop.redrive({ ids: [first] }, { body });
  expect((await shop.redrive()).whys).toEqual([expect.stringMatching(/^An edit of it/)]);
  await shop.consume();
  expect(await shop.balance()).toBe(107);
});

test.for([
  ['another key', body],
  ['the same key and fingerprint', '{ "id": "typo", "amount": 100 }'],
])('an edit to %s that comes back can be redriven, and edited again', async ([, first], context) => {
  const shop = await openWithTypo(context);
  for (const body of [first, undefined, '{"id":"third","amount":100}']) {
    await shop.deadLetter([]);
    expect((await shop.redrive({}, { body })).verdicts).toMatchObject([{ outcome: 'moved' }]);
  }
  await shop.consume();
  expect(await shop.balance()).toBe(100);
});

test('a throttled read of the edits is told of', async (context) => {
  const shop = await openWithTypo(context);
  shop.on('BatchGetItem', ({ RequestItems }) => ({ Responses: {}, UnprocessedKeys: RequestItems }));
  expect(leftovers(await shop.redrive(), REMEDIES)).toMatchObject([{ text: expect.stringContaining('throttled') }]);
});
