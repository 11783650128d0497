import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { NumberValueImpl as NumberValue } from '@aws-sdk/util-dynamodb';
import { createProducer, PermanentError } from 'sqs-once';
import { crashTest } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { consumer, start, tables } from './setup.js';

const id = 7100000000000000001n;
const amount = NumberValue.from('1.000000000000000001');
const digits = (values) => Object.fromEntries(Object.entries(values).map(([name, it]) => [name, it.toString()]));
const exact = { id: '7100000000000000001', amount: '1.000000000000000001' };

test('put and items keep every digit, and sort by it', async () => {
  const app = await start({ tables: { ITEMS: { id: 'N' } } });
  const ids = [1, amount, NumberValue.from('1.000000000000000002'), 9, id, id + 1n];
  await app.put('ITEMS', ...ids.toReversed().map((id) => ({ id })));
  expect((await app.items('ITEMS')).map((item) => item.id.toString())).toEqual(ids.map((id) => id.toString()));
});

test.each(['queue', 'topic', 'bus'])('so do send, invoke and what is published to a %s', async (out) => {
  const work = consumer(({ body }, tx) => tx.publish('out', body));
  const api = (event) => createProducer().transaction('a', (tx) => tx.publish('out', event));
  const app = await start({
    consumers: { work: { handler: work } },
    producers: { api: { handler: api } },
    destinations: { out },
  });
  await app.send('work', { id, amount });
  await app.invoke('api', { id, amount });
  await app.drain();
  expect(app.published('out').map(({ body }) => digits(body))).toEqual([exact, exact]);
});

test('so do dead letters', async () => {
  const handler = consumer(() => Promise.reject(new PermanentError('No.')));
  const app = await start({ consumers: { work: { handler } } });
  await app.send('work', { id, amount });
  await app.drain();
  expect(digits(app.deadLetters('work')[0].body)).toEqual(exact);
});

test('the crash test sees a doubled add in the last digit, and shows it', async () => {
  const add = { TableName: 'ITEMS', Key: { id: { S: 'a' } }, UpdateExpression: 'ADD n :n' };
  const handler = consumer(() =>
    new DynamoDB().updateItem({ ...add, ExpressionAttributeValues: { ':n': { N: '1e-18' } } }),
  );
  const running = crashTest({ consumers: { work: { handler } }, tables }, async (app) => {
    await app.put('ITEMS', { id: 'a', n: 1 });
    await app.send('work', { id: 'a' });
  });
  await expect(running).rejects.toThrow("ITEMS { id: 'a' }: n is 1.000000000000000002, not 1.000000000000000001");
});
