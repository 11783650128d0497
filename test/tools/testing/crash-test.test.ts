import { randomUUID } from 'node:crypto';
import { request } from 'node:http';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { DynamoDBDocumentClient, GetCommand, PutCommand, UpdateCommand } from '@aws-sdk/lib-dynamodb';
import { createProducer, PermanentError, transportId } from 'sqs-once';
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

const listing = (entries) => ({ reset: () => entries.splice(0), read: () => entries });

test.each(
  Object.entries({
    fetch: (url) => fetch(url, { method: 'post' }).then((response) => response.text()),
    'node:http': (url) =>
      new Promise((resolve, reject) => {
        request(url, { method: 'POST' }, (response) => response.resume().on('end', resolve))
          .on('error', reject)
          .end();
      }),
  }),
)('each outside request through %s is a crash point, and none follows the crash', async (_, post) => {
  const outsider = await startOutsider();
  let heard = [];
  const runs = [];
  const handler = async () => {
    const answers = [];
    heard.push(answers);
    for (const path of ['/a?token=secret', '/b']) {
      await post(`http://${outsider.host}${path}`).then(
        () => answers.push(path[1]),
        () => {},
      );
    }
  };
  const check = () => {
    runs.push({ received: outsider.paths.map((path) => path[1]).join(''), heardFirst: heard[0].join('') });
    heard = [];
  };
  const { crashPoints } = await crash(handler, { fakes: { outsider: listing(outsider.paths) }, check });

  expect(crashPoints.map((point, at) => [point, runs[at + 2]])).toEqual([
    ['before POST by work on 127.0.0.1 /a', { received: 'ab', heardFirst: '' }],
    ['after POST by work on 127.0.0.1 /a', { received: 'aab', heardFirst: '' }],
    ['before POST by work on 127.0.0.1 /b', { received: 'aab', heardFirst: 'a' }],
    ['after POST by work on 127.0.0.1 /b', { received: 'abab', heardFirst: 'a' }],
  ]);
});

test('a fake in memory is cut off on both sides of its call, and a dead invocation begins no other', async () => {
  const mails = [];
  const lookups = new Set();
  const handler = consumer(async (_, tx) => {
    for (const name of ['first', 'second']) {
      const ifUnknown = () => {
        lookups.add(`${name} ${mails.includes(name) ? 'sent' : 'unsent'}`);
        return mails.includes(name) ? { result: 0 } : 'repeat';
      };
      await tx.call(name, () => mails.push(name), { ifUnknown }).catch(() => {});
    }
  });
  await crash(handler, { fakes: { mails: listing(mails) } });

  expect(lookups).toEqual(new Set(['first unsent', 'first sent', 'second unsent', 'second sent']));
});

test("a fake's entries are compared, dates and maps too, but for ignored fields", async () => {
  const mails = [];
  const handler = consumer(() => void mails.push({ to: new Map([['ada', 1]]), sentAt: new Date() }));
  const fakes = { mails: listing(mails) };

  await expect(crash(handler, { fakes })).rejects.toThrow(/^Two runs without a crash.*sentAt/s);
  await expect(crash(handler, { fakes, ignore: ['mails.sentAt'] })).rejects.toThrow(
    "mails: extra { to: Map(1) { 'ada' => 1 } }",
  );
});

test('a malformed fake is refused', async () => {
  const handler = consumer(({ body }, tx) => count(tx, body.id));
  await expect(crash(handler, { fakes: { bank: [] } })).rejects.toThrow('"bank" needs two functions');
  await expect(crash(handler, { fakes: { bank: { reset() {}, read: () => 3 } } })).rejects.toThrow(
    'must give an array',
  );
});

test('`check` takes the place of the comparison, and fails by throwing or by returning false', async () => {
  const handler = consumer(({ body }) => addOutside(body.id));
  const atMost = (most) => async (app) => (await app.items('ITEMS'))[0].n <= most;

  expect((await crash(handler, { check: atMost(2) })).failures).toEqual([]);
  await expect(crash(handler, { check: atMost(1) })).rejects.toThrow(/Crash after UpdateItem.*\n.*returned false/);
  await expect(crash(handler, { check: () => expect.fail('never') })).rejects.toThrow(/without any crash:\n.*never/);
});

test("a producer's request gives its caller the answer that was committed, wherever it crashes", async () => {
  const mails = [];
  const producer = createProducer({ name: 'api' });
  const handler = (payload) =>
    producer.request({ id: 'r1', payload }, async (tx) => {
      const id = await tx.step('open', (tx) => {
        const id = randomUUID();
        tx.put({ TableName, Item: { id } });
        return id;
      });
      await tx.call('mail', () => mails.push({ id }), { ifUnknown: () => (mails[0] ? { result: 1 } : 'repeat') });
      return { id };
    });
  const options = { producers: { api: { handler } }, tables, fakes: { mails: listing(mails) }, ignore: ['id'] };
  const { crashPoints } = await crashTest(options, async (app) => {
    const answer = await app.invoke('api', { to: 'ada' });
    expect(await app.invoke('api', { to: 'ada' })).toEqual(answer);
    expect(await app.items('ITEMS')).toEqual([answer]);
    expect(mails).toEqual([answer]);
  });

  expect(crashPoints.length).toBeGreaterThanOrEqual(8);
});
