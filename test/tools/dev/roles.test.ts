import { expect, test } from 'vitest';
import { permissionsFor } from '../../../lib/tools/dev/permissions.js';
import { Role } from '../../../lib/tools/dev/roles.js';
import type { Wire } from '../../../lib/tools/local/index.js';
import { allow, role } from './support.js';

const TABLE = 'arn:aws:dynamodb:us-east-1:000000000000:table/stock';
const item = { TableName: 'stock' };

function judge(resources: { Type: string; Properties: Wire; name?: string }[]) {
  const notes = new Set<string>();
  const all = resources.map(({ Type, Properties, name = 'worker' }) => ({
    type: Type,
    properties: Properties,
    name,
    path: name,
  }));
  const worker = new Role({ name: 'Worker', roleArn: 'arn:aws:iam::000000000000:role/worker' }, all, notes);
  const may = (service: string, operation: string, input: Wire) => {
    const permissions = permissionsFor({ service, operation, input, accessKeyId: '' });
    expect(permissions).not.toEqual([]);
    return permissions.every((permission) => !worker.refusal(permission));
  };
  return { may, notes: [...notes] };
}

test('a transaction needs the action of each item, and has none of its own', () => {
  const { may } = judge([role(allow(['dynamodb:TransactWriteItems', 'DynamoDB:putitem', 'dynamodb:Update*'], TABLE))]);
  const transact = (...TransactItems: object[]) => may('dynamodb', 'TransactWriteItems', { TransactItems });
  expect(transact({ Put: item }, { Update: { TableName: TABLE } })).toBe(true);
  expect(transact({ Put: item }, { ConditionCheck: item })).toBe(false);
  expect(transact({ Delete: item })).toBe(false);
  expect(transact({ Put: item }, { Put: { TableName: 'stock2' } })).toBe(false);
});

test('an index and each table of a batch are resources of their own', () => {
  const { may } = judge([role(allow('dynamodb:*', TABLE))]);
  expect(may('dynamodb', 'Query', item)).toBe(true);
  expect(may('dynamodb', 'Query', { ...item, IndexName: 'due' })).toBe(false);
  expect(may('dynamodb', 'BatchGetItem', { RequestItems: { stock: {} } })).toBe(true);
  expect(may('dynamodb', 'BatchGetItem', { RequestItems: { stock: {}, other: {} } })).toBe(false);
});

test('batch calls need the action of the single call', () => {
  const { may } = judge([role(allow(['sqs:SendMessage', 'sqs:DeleteMessageBatch', 'sns:Publish'], 'arn:*:a.fifo'))]);
  const on = (name: string) => ({ QueueUrl: `http://127.0.0.1/000000000000/${name}` });
  expect(may('sqs', 'SendMessageBatch', on('a.fifo'))).toBe(true);
  expect(may('sqs', 'SendMessageBatch', on('a-fifo'))).toBe(false);
  expect(may('sqs', 'DeleteMessageBatch', on('a.fifo'))).toBe(false);
  expect(may('sns', 'PublishBatch', { TopicArn: 'arn:aws:sns:us-east-1:000000000000:a.fifo' })).toBe(true);
});

test('each event needs its bus', () => {
  const { may } = judge([role(allow('events:PutEvents', '*/shop'))]);
  expect(may('events', 'PutEvents', { Entries: [{ EventBusName: 'shop' }] })).toBe(true);
  expect(may('events', 'PutEvents', { Entries: [{ EventBusName: 'shop' }, {}] })).toBe(false);
  expect(may('events', 'DescribeEventBus', { Name: 'shop' })).toBe(false);
});

test('a look at an object needs GetObject, and a copy both ends', () => {
  const { may } = judge([
    role(allow('s3:GetObject', 'arn:aws:s3:::a/*'), allow('s3:PutObject', 'arn:aws:s3:::b/in/*')),
  ]);
  expect(may('s3', 'HeadObject', { Bucket: 'a', Key: 'x' })).toBe(true);
  expect(may('s3', 'HeadObject', { Bucket: 'b', Key: 'in/x' })).toBe(false);
  expect(may('s3', 'CopyObject', { CopySource: 'a/x', Bucket: 'b', Key: 'in/x' })).toBe(true);
  expect(may('s3', 'CopyObject', { CopySource: 'b/x', Bucket: 'b', Key: 'in/x' })).toBe(false);
  expect(may('s3', 'CopyObject', { CopySource: 'a/x', Bucket: 'b', Key: 'x' })).toBe(false);
});

test('a denial wins, and writes can be limited to transactions', () => {
  const Condition = { StringNotEquals: { 'dynamodb:EnclosingOperation': 'TransactWriteItems' } };
  const { may } = judge([role(allow('*'), { Effect: 'Deny', NotAction: 'dynamodb:Get*', Resource: '*', Condition })]);
  expect(may('dynamodb', 'GetItem', item)).toBe(true);
  expect(may('dynamodb', 'PutItem', item)).toBe(false);
  expect(may('dynamodb', 'TransactWriteItems', { TransactItems: [{ Put: item }] })).toBe(true);
});

test("attached and managed policies count, and another role's do not", () => {
  const policy = (Type: string, action: string, Roles?: string[]) => ({
    Type,
    name: action,
    Properties: { Roles, PolicyDocument: { Statement: [allow(`dynamodb:${action}`)] } },
  });
  const ManagedPolicyArns = ['policy/Scan', 'policy/service-role/AWSLambdaSQSQueueExecutionRole', 'policy/Theirs'];
  const { may, notes } = judge([
    { Type: 'AWS::IAM::Role', Properties: { ManagedPolicyArns } },
    policy('AWS::IAM::Policy', 'GetItem', ['worker']),
    policy('AWS::IAM::Policy', 'PutItem', ['other']),
    policy('AWS::IAM::ManagedPolicy', 'Scan'),
  ]);
  expect(['GetItem', 'PutItem', 'Scan'].filter((name) => may('dynamodb', name, item))).toEqual(['GetItem', 'Scan']);
  expect([may('sqs', 'DeleteMessage', {}), may('sqs', 'ChangeMessageVisibility', {})]).toEqual([true, false]);
  expect(notes).toEqual(['The policy Theirs is defined elsewhere, and allows nothing here.']);
});

test('what cannot be judged is let through, with a note', () => {
  const conditional = judge([role({ ...allow('*'), Condition: { StringEquals: { 'aws:SourceVpc': 'x' } } })]);
  expect(conditional.may('dynamodb', 'GetItem', item)).toBe(true);
  expect(conditional.notes).toEqual(['The condition on aws:SourceVpc for Worker is not checked.']);

  const imported = judge([]);
  expect(imported.may('dynamodb', 'GetItem', item)).toBe(true);
  expect(imported.notes).toEqual(['The role of Worker is defined elsewhere, so its calls are not checked.']);
});
