// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Fn::Sub has the same syntax
import { expect, test } from 'vitest';
import { describeDev } from '../../../lib/tools/cli/dev-describe.js';
import { allow, arn, assemblyOf, lambda, mapping, queue, ref, role, run, runResources } from './support.js';

const outputs = (values: Record<string, unknown>) =>
  Object.fromEntries(Object.entries(values).map(([name, Value]) => [name, { Value }]));

test('intrinsic functions resolve within a stack, across stacks and into nested ones', async () => {
  const State = {
    Resources: { Jobs1234ABCD: queue({ FifoQueue: true }) },
    Outputs: { Arn: { Value: arn('Jobs1234ABCD'), Export: { Name: { 'Fn::Sub': '${AWS::StackName}:jobs' } } } },
  };
  const nested = { Parameters: { Given: { Type: 'String' } }, Outputs: outputs({ Echo: ref('Given') }) };
  const App = {
    Parameters: { Sizes: { Type: 'CommaDelimitedList', Default: 's,m' } },
    Mappings: { Tiers: { 'us-east-1': { tier: 'gold' } } },
    Conditions: {
      Here: { 'Fn::Equals': [ref('AWS::Region'), 'us-east-1'] },
      Away: { 'Fn::Not': [{ Condition: 'Here' }] },
    },
    Resources: {
      Absent: { ...queue(), Condition: 'Away' },
      Named: queue({ QueueName: { 'Fn::If': ['Here', 'named', ref('AWS::NoValue')] } }),
      Inner: {
        Type: 'AWS::CloudFormation::Stack',
        Properties: { Parameters: { Given: { 'Fn::GetAtt': 'Named.QueueName' } } },
        Metadata: { 'aws:asset:path': 'nested.json' },
      },
    },
    Outputs: outputs({
      Imported: { 'Fn::Select': [5, { 'Fn::Split': [':', { 'Fn::ImportValue': 'State:jobs' }] }] },
      Weak: { 'Fn::GetStackOutput': { StackName: 'State', OutputName: 'Arn' } },
      Foreign: { 'Fn::ImportValue': 'Billing:key' },
      Joined: { 'Fn::Join': ['+', ref('Sizes')] },
      Sub: {
        'Fn::Sub': [
          '${Named.QueueName} ${x} ${!kept}',
          { x: { 'Fn::FindInMap': ['Tiers', ref('AWS::Region'), 'tier'] } },
        ],
      },
      Nested: { 'Fn::GetAtt': ['Inner', 'Outputs.Echo'] },
      Spelled: { 'Fn::Join': ['', ['arn:', ref('AWS::Partition'), ':sqs:eu-west-1:111122223333:named']] },
    }),
  };
  const dev = await run(assemblyOf({ State, App }, { 'nested.json': nested }));

  expect(dev.outputs.App).toEqual({
    Imported: 'State-Jobs.fifo',
    Weak: 'arn:aws:sqs:us-east-1:000000000000:State-Jobs.fifo',
    Foreign: 'Billing:key',
    Joined: 's+m',
    Sub: 'named gold ${kept}',
    Nested: 'named',
    Spelled: 'arn:aws:sqs:us-east-1:000000000000:named',
  });
  expect(dev.notes).toEqual([expect.stringContaining('No stack of this run exports Billing:key')]);
  expect((await dev.aws.call('sqs', 'ListQueues')).QueueUrls).toEqual(dev.queueUrls);
  expect(dev.queueUrls.map((url) => url.split('/').at(-1))).toEqual(['State-Jobs.fifo', 'named']);
});

test('naming a stack runs it and what it depends on', async () => {
  const app = assemblyOf({ A: {}, B: {}, C: {}, D: {} });
  expect(Object.keys((await run(app, { stacks: ['C'] })).outputs)).toEqual(['A', 'B', 'C']);
  await expect(run(app, { stacks: ['c'] })).rejects.toThrow('The app has no stack or stage "c". It has: A, B, C, D.');
});

test('logical ids that differ in their hash alone get different names', async () => {
  const dev = await runResources({ Jobs11111111: queue(), Jobs22222222: queue() });
  expect(new Set(dev.queueUrls).size).toBe(2);
});

test('topics and buses deliver to queues', async () => {
  const dev = await runResources({
    FromTopic: queue(),
    FromBus: queue(),
    Topic: { Type: 'AWS::SNS::Topic' },
    Subscription: {
      Type: 'AWS::SNS::Subscription',
      Properties: { TopicArn: ref('Topic'), Protocol: 'sqs', Endpoint: arn('FromTopic'), RawMessageDelivery: true },
    },
    Bus: { Type: 'AWS::Events::EventBus', Properties: { Name: 'shop' } },
    Rule: {
      Type: 'AWS::Events::Rule',
      Properties: {
        EventBusName: ref('Bus'),
        EventPattern: { source: ['yes'] },
        Targets: [{ Id: '0', Arn: arn('FromBus') }],
      },
    },
  });
  await dev.aws.call('sns', 'Publish', { TopicArn: 'arn:aws:sns:us-east-1:000000000000:App-Topic', Message: 'hi' });
  const Entries = ['yes', 'no'].map((Source) => ({ EventBusName: 'shop', Source, DetailType: 'x', Detail: '{}' }));
  await dev.aws.call('events', 'PutEvents', { Entries });

  expect(dev.bodiesIn('App-FromTopic')).toEqual(['hi']);
  expect(dev.bodiesIn('App-FromBus').map((body) => JSON.parse(body).source)).toEqual(['yes']);
  expect(dev.notRun).toEqual([]);
});

test('whatever does not run is named, with the reason', async () => {
  const dev = await runResources({
    Files: { Type: 'AWS::Kinesis::Stream' },
    Role: role(allow('sqs:*')),
    Jobs: queue(),
    Node: lambda('() => {}', { Environment: { Variables: { BUCKET: ref('Files') } } }),
    Python: lambda('', { Runtime: 'python3.13' }),
    ToPython: mapping('Jobs', 'Python'),
    Filtered: mapping('Jobs', 'Node', { FilterCriteria: { Filters: [] } }),
    Topic: { Type: 'AWS::SNS::Topic' },
    Mail: { Type: 'AWS::SNS::Subscription', Properties: { TopicArn: ref('Topic'), Protocol: 'email' } },
  });
  expect(describeDev(dev).slice(0, 6)).toEqual([
    'Not run',
    '  AWS::Kinesis::Stream: App/Files',
    expect.stringMatching(/^ {2}AWS::SNS::Subscription: App\/Mail \(.*not to email/),
    '  AWS::Lambda::Function: App/Python (its runtime is python3.13)',
    '  AWS::Lambda::EventSourceMapping: App/ToPython (App-Python is not a function that runs here)',
    '  AWS::Lambda::EventSourceMapping: App/Filtered (it has filters)',
  ]);
});

test('an imported queue gets a stand-in', async () => {
  const EventSourceArn = 'arn:aws:sqs:eu-west-1:111122223333:legacy.fifo';
  const dev = await runResources({
    Role: role(allow('sqs:*', EventSourceArn)),
    Worker: lambda('() => {}'),
    Mapping: mapping('', 'Worker', { EventSourceArn }),
  });
  expect(dev.bodiesIn('legacy.fifo')).toEqual([]);
  expect(dev.notes).toEqual(['The queue legacy.fifo is defined elsewhere, so an empty one stands in for it.']);
});

test('a mapping that Lambda would refuse stops the start', async () => {
  const start = (actions: string[], VisibilityTimeout: number) =>
    runResources({
      Role: role(allow(actions)),
      Jobs: queue({ VisibilityTimeout }),
      Worker: lambda('() => {}'),
      Mapping: mapping('Jobs', 'Worker'),
    });
  await expect(start(['sqs:Receive*', 'sqs:Get*'], 30)).rejects.toThrow(
    /^App\/Mapping: AccessDenied.*sqs:DeleteMessage/,
  );
  await expect(start(['sqs:*'], 29)).rejects.toThrow(
    "visibility timeout (29 s) is below the function's timeout (30 s)",
  );
});

test('two stacks that give a queue one name are refused, with the way out', async () => {
  const stack = { Resources: { Jobs: queue({ QueueName: 'jobs' }) } };
  await expect(run(assemblyOf({ Test: stack, Prod: stack }))).rejects.toThrow(
    /Test\/Jobs and Prod\/Jobs are both named jobs.*sqs-once dev NAME/,
  );
});
