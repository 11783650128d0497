import { randomUUID } from 'node:crypto';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { DynamoDBDocumentClient, GetCommand, PutCommand, UpdateCommand } from '@aws-sdk/lib-dynamodb';
import { PermanentError, transportId } from 'sqs-once';
import { CrashTestError, crashTest } from 'sqs-once/testing';
import { expect, test } from 'vitest';
import { consumer, count, startOutsider, tables } from './setup.js';

const dynamodb = DynamoDBDocumentClient.from(new DynamoDBClient());
const TableName = 'ITEMS';
const addOutside = (id) =>
  dynamodb.send(
    new UpdateCommand({ TableName, Key: { id }, UpdateExpression: 'ADD n :n', ExpressionAttributeValues: { ':n': 1 } }),
  );

const sendOne = (app) => app.send('work', { id: 'a' });
const crash = (handler, options = {}, scenario = sendOne) =>
  crashTest({ consumers: { work: { handler } }, tables, ...options }, scenario);
const failureOf = (running) =>
  running.then(
    () => expect.unreachable('it passed'),
    (error) => error,
  );

test('a write outside tx is caught, with the crash point and the difference', async () => {
  const error = await failureOf(crash(consumer(({ body }) => addOutside(body.id))));

  expect(error).toBeInstanceOf(CrashTestError);
  expect(error.message).toContain('2 of 6 crash points left a wrong end state.');
  expect(error.message).toContain(`Crash after UpdateItem by work on ITEMS "a":\n  - ITEMS { id: 'a' }: n is 2, not 1`);
});

test('a send outside tx is caught', async () => {
  const sqs = new SQSClient({ useQueueUrlAsEndpoint: false });
  const handler = consumer(() => sqs.send(new SendMessageCommand({ QueueUrl: process.env.OUT, MessageBody: 'hi' })));
  const options = { destinations: { out: 'queue' }, env: { OUT: { queueUrlOf: 'out' } } };

  expect((await failureOf(crash(handler, options))).report.failures[0]).toEqual({
    crashPoint: 'after SendMessage by work on out',
    differences: ["published to out: extra { body: 'hi', id: undefined }"],
  });
});

test('a lost write is caught: a dead invocation cleans up nothing, and acknowledges nothing', async () => {
  const outsider = await startOutsider();
  const handler = async () => {
    const marker = { id: 'seen' };
    try {
      if ((await dynamodb.send(new GetCommand({ TableName, Key: marker }))).Item) return;
      await dynamodb.send(new PutCommand({ TableName, Item: marker }));
      await addOutside('a');
    } catch {
      await Promise.allSettled([addOutside('from the catch block'), fetch(`http://${outsider.host}`)]);
    }
  };

  const { crashPoints, failures } = (await failureOf(crash(handler))).report;
  expect(crashPoints).toHaveLength(6);
  expect(failures).toEqual([
    { crashPoint: 'after PutItem by work on ITEMS "seen"', differences: ["ITEMS: missing { id: 'a', n: 1 }"] },
    { crashPoint: 'before UpdateItem by work on ITEMS "a"', differences: ["ITEMS: missing { id: 'a', n: 1 }"] },
  ]);
  expect(outsider.connections).toBe(0);
});

test('each of several concurrent requests is a crash point, in whichever order they come', async () => {
  let runs = 0;
  const handler = async () => {
    const ids = runs % 2 ? ['a', 'b', 'c'] : ['c', 'b', 'a'];
    await Promise.all(ids.map((id) => dynamodb.send(new PutCommand({ TableName, Item: { id } }))));
  };
  const { crashPoints } = await crash(handler, {}, (app) => {
    runs++;
    return sendOne(app);
  });

  expect(crashPoints.toSorted()).toEqual(
    ['after', 'before'].flatMap((when) => ['a', 'b', 'c'].map((id) => `${when} PutItem by work on ITEMS "${id}"`)),
  );
});

test('timestamps and random ids are told from crash damage, and can be ignored', async () => {
  const handler = consumer((_, tx) => {
    tx.put({ TableName, Item: { id: randomUUID(), audit: [{ minute: new Date().toISOString().slice(0, 16) }] } });
  });

  for (const ignore of [['minute'], ['ITEMS.id']]) {
    const error = await failureOf(crash(handler, { ignore }));
    expect(error).not.toBeInstanceOf(CrashTestError);
    expect(error.message).toMatch(/^Two runs without a crash ended differently.*ITEMS.*`ignore`/s);
  }
  const report = await crash(handler, { ignore: ['minute', 'ITEMS.id'] });
  expect(report.crashPoints).toHaveLength(4);
  expect(report.unreached).toEqual([]);
});

test('ignoring a random key still counts the items', async () => {
  const handler = consumer(() => dynamodb.send(new PutCommand({ TableName, Item: { id: randomUUID(), n: 1 } })));
  await expect(crash(handler, { ignore: ['id'] })).rejects.toThrow('ITEMS: extra { n: 1 }');
});

test('a right handler passes with transport ids as keys, several drains and a dead letter', async () => {
  const handler = consumer(({ body, key }, tx) => {
    if (body.bad) throw new PermanentError('bad');
    count(tx, key);
  }, transportId);
  const { crashPoints } = await crash(handler, {}, async (app) => {
    await app.send('work', { bad: true });
    await app.drain();
    await app.send('work', {});
  });

  expect(crashPoints).toContainEqual(expect.stringMatching(/^after SendMessage by work on work-dead-letters/));
});

test("the scenario's own assertions run at each crash point", async () => {
  let charges = 0;
  const handler = consumer(({ body }, tx) => {
    charges++;
    count(tx, body.id);
  });
  const running = crash(handler, {}, async (app) => {
    charges = 0;
    await sendOne(app);
    await app.drain();
    if (charges !== 1) throw new Error(`charged ${charges} times`);
  });

  await expect(running).rejects.toThrow(/Crash before TransactWriteItems.*\n.*charged 2 times/);
});

test('a scenario that tests nothing is refused', async () => {
  const counting = consumer(({ body }, tx) => count(tx, body.id));
  const seedOnly = (app) => app.put('ITEMS', { id: 'seed' });

  await expect(crash(counting, {}, seedOnly)).rejects.toThrow('tests nothing');
  await expect(crash(consumer(() => {}))).rejects.toThrow('tests nothing');
  await expect(crash(counting, { ignore: ['ITEMS'] })).rejects.toThrow('tests nothing');
  await expect(crash(counting, {}, (app) => app.send('work', '{'))).rejects.toThrow(/tests nothing.*not valid JSON/s);
});
