import { expect, test } from 'vitest';
import { allow, arn, assemblyOf, lambda, mapping, PATIENTLY, queue, ref, role, run, save } from './support.js';

const table = (key: string, indexKey?: string) => ({
  Type: 'AWS::DynamoDB::Table',
  Properties: {
    KeySchema: [{ AttributeName: key, KeyType: 'HASH' }],
    AttributeDefinitions: [key, indexKey]
      .filter(Boolean)
      .map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
    GlobalSecondaryIndexes: indexKey && [
      {
        IndexName: 'bySku',
        KeySchema: [{ AttributeName: indexKey, KeyType: 'HASH' }],
        Projection: { ProjectionType: 'ALL' },
      },
    ],
  },
});

async function watching(Resources: object) {
  const app = assemblyOf({ App: { Resources } });
  const dev = await run(app, { watch: true });
  const change = async (Resources: object, last?: object) => {
    const events = await dev.reload(() => save(app, 'App', { Resources }), last);
    return events.flatMap((event) => (event.type === 'notice' && event.text !== 'Synthesising…' ? event.text : []));
  };
  const dynamodb = (operation: string, input = {}) =>
    dev.aws.call('dynamodb', operation, { TableName: 'App-Items', ...input });
  return { ...dev, change, dynamodb };
}

test('a table keeps its items under a new index, and says how many a new key costs', async () => {
  const dev = await watching({ Items: table('id') });
  await dev.dynamodb('PutItem', { Item: { id: { S: 'a' }, sku: { S: 'mug' } } });
  await dev.dynamodb('PutItem', { Item: { id: { S: 'b' } } });

  expect(await dev.change({ Items: table('id', 'sku') })).toEqual([]);
  expect((await dev.dynamodb('Scan')).Count).toBe(2);
  expect((await dev.dynamodb('Scan', { IndexName: 'bySku' })).Count).toBe(1);
  expect(await dev.change({ Items: table('sku') })).toEqual([
    'The table App-Items lost 1 of its 2 items, which do not fit its new keys.',
  ]);
  expect((await dev.dynamodb('Scan')).Items).toEqual([{ id: { S: 'a' }, sku: { S: 'mug' } }]);
});

test('a queue keeps its messages under new settings, and while it is out of the stack', async () => {
  const RedrivePolicy = { deadLetterTargetArn: arn('Dead'), maxReceiveCount: 1 };
  const dev = await watching({ Jobs: queue({ VisibilityTimeout: 99, RedrivePolicy }), Dead: queue() });
  await dev.send('App-Jobs', 'job');
  expect(await dev.change({ Dead: queue(), Other: queue() })).toEqual([
    'The queue App-Other was added.',
    'The queue App-Jobs has left the stacks. Its data stays under that name until dev stops.',
  ]);
  await dev.change({ Dead: queue(), Jobs: queue({ DelaySeconds: 5 }) });

  expect(dev.bodiesIn('App-Jobs')).toEqual(['job']);
  const { Attributes } = await dev.aws.call('sqs', 'GetQueueAttributes', {
    QueueUrl: dev.queueUrls[0],
    AttributeNames: ['All'],
  });
  expect(Attributes).toMatchObject({ VisibilityTimeout: '30', DelaySeconds: '5' });
  expect(Attributes).not.toHaveProperty('RedrivePolicy');
});

test('a change that would not deploy touches nothing', async () => {
  const good = { Items: table('id'), Role: role(allow('sqs:*')), Jobs: queue(), Mapping: mapping('Jobs', 'Worker') };
  const dev = await watching({ ...good, Worker: lambda(`async () => console.log('old')`) });
  await dev.dynamodb('PutItem', { Item: { id: { S: 'a' } } });
  const bad = { ...good, Items: table('sku'), Worker: lambda(`async () => console.log('new')`, { Timeout: 31 }) };
  await dev.change(bad, { type: 'broken', reason: expect.stringContaining('visibility timeout') });

  expect((await dev.dynamodb('Scan')).Count).toBe(1);
  await dev.send('App-Jobs', 'job');
  await expect.poll(dev.logs, PATIENTLY).toEqual(['old']);
});

test('an invocation that is under way finishes on the old code, and its message is not delivered again', async () => {
  const stack = (name: string) => ({
    Role: role(allow('sqs:*')),
    Jobs: queue({ VisibilityTimeout: 900 }),
    Gate: queue(),
    Mapping: mapping('Jobs', 'Worker'),
    Worker: lambda(
      `async ({ Records }) => {
        console.log('${name} ' + Records[0].body);
        const sqs = new (require('@aws-sdk/client-sqs').SQS)();
        while (!(await sqs.receiveMessage({ QueueUrl: process.env.GATE, WaitTimeSeconds: 20, VisibilityTimeout: 0 })).Messages);
      }`,
      { Timeout: 900, Environment: { Variables: { GATE: ref('Gate') } } },
    ),
  });
  const dev = await watching(stack('old'));
  await dev.send('App-Jobs', 'a');
  await expect.poll(dev.logs, PATIENTLY).toEqual(['old a']);
  await dev.change(stack('new'));
  await dev.send('App-Jobs', 'b');
  await dev.send('App-Gate', 'open');

  await expect.poll(() => dev.bodiesIn('App-Jobs'), PATIENTLY).toEqual([]);
  await expect.poll(dev.logs, PATIENTLY).toEqual(['old a', 'new b']);
});

test('subscriptions and rules follow the stack', async () => {
  const stack = (target: string) => ({
    A: queue(),
    B: queue(),
    Topic: { Type: 'AWS::SNS::Topic' },
    Subscription: {
      Type: 'AWS::SNS::Subscription',
      Properties: { TopicArn: ref('Topic'), Protocol: 'sqs', Endpoint: arn(target) },
    },
    Bus: { Type: 'AWS::Events::EventBus' },
    Rule: {
      Type: 'AWS::Events::Rule',
      Properties: { EventPattern: { source: ['shop'] }, Targets: [{ Id: target, Arn: arn(target) }] },
    },
  });
  const dev = await watching(stack('A'));
  await dev.change(stack('B'));
  await dev.aws.call('sns', 'Publish', { TopicArn: 'arn:aws:sns:us-east-1:000000000000:App-Topic', Message: 'hi' });
  await dev.aws.call('events', 'PutEvents', { Entries: [{ Source: 'shop', DetailType: 'x', Detail: '{}' }] });
  expect(dev.bodiesIn('App-A')).toEqual([]);
  expect(dev.bodiesIn('App-B')).toHaveLength(2);
});
