import { expect, test } from 'vitest';
import { Trail } from '../../../lib/tools/operations/trail.js';
import { openShop } from './operator.js';

async function follow(shop, body) {
  let trail;
  const onSent = (sent) => {
    trail = new Trail(shop.access, sent);
  };
  await shop.redrive({}, { body, onSent });
  return trail;
}

test.for([
  ['as it was', '{"id":"p"}', undefined, 'applied'],
  ['mended', '{"id":"p"}', '{"id":"p","amount":1}', 'applied'],
  ['under a new key', '{"id":"p"}', '{"id":"q"}', 'applied'],
  ['mended, having had no key', '{oops', '{"id":"q"}', 'applied'],
  ['mended badly', '{"id":"p"}', '{"id":"p","error":"Still wrong"}', 'failed-again'],
  ['under a key that is taken', '{"id":"p"}', '{"id":"taken","amount":9}', 'failed-again'],
  ['though committed since', '{"id":"taken"}', undefined, 'duplicate'],
  ['edited, though committed since', '{"id":"taken"}', '{"id":"taken","amount":9}', 'failed-again'],
])('a message that is redriven %s', async ([, dead, edited, state], context) => {
  const shop = await openShop(context);
  await shop.deadLetter([dead]);
  await shop.put(shop.queueUrl, { id: 'taken' });
  await shop.consume();
  const trail = await follow(shop, edited);
  expect(await trail.look()).toMatchObject({ state: 'waiting', isFinal: false });
  await shop.consume();
  expect(await trail.look()).toMatchObject({ state, isFinal: true });
});

test('an edit whose key another payload takes meanwhile has failed again', async (context) => {
  const shop = await openShop(context);
  await shop.deadLetter([{ id: 'p' }]);
  await shop.put(shop.queueUrl, { id: 'p', amount: 2 });
  const trail = await follow(shop, '{"id":"p","amount":3}');
  await shop.consume(1);
  expect(await trail.look()).toMatchObject({ state: 'failed-again', text: expect.stringMatching(/^KeyReused/) });
});

test('a count that may date from before the send is not taken for an empty queue', async (context) => {
  const shop = await openShop(context);
  await shop.deadLetter(['{oops']);
  await shop.aws.call('sqs', 'MakeUntidy', { QueueUrl: shop.queueUrl, Seed: 1 });
  expect(await (await follow(shop, '{"id":"q"}')).look()).toMatchObject({
    state: 'waiting',
    text: expect.stringContaining('counts 0'),
  });
});

test('a message whose key is still free is not called applied, whatever SQS counts', async (context) => {
  const shop = await openShop(context);
  await shop.deadLetter([{ id: 'p' }]);
  const trail = await follow(shop, undefined);
  // Both counts date from before the send, when another message passed through.
  const counts = ['1', '0', '0'];
  shop.on('GetQueueAttributes', async (input, next) => {
    const reply = await next(input);
    if (input.QueueUrl === shop.queueUrl) reply.Attributes.ApproximateNumberOfMessages = counts.shift();
    return reply;
  });
  await trail.look();
  expect(await trail.look()).toMatchObject({ state: 'unknown', isFinal: false });
  await shop.consume();
  expect(await trail.look()).toMatchObject({ state: 'applied', isFinal: true });
});
