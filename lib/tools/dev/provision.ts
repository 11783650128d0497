import { hash } from 'node:crypto';
import { MAX_MESSAGE_BYTES } from '../../message/limits.js';
import { arnOf } from '../local/identity.js';
import { type LocalAws, ServiceError, type Wire } from '../local/index.js';
import { queueUrl } from './names.js';
import { NotRun, type Resource } from './template.js';

const QUEUE_ARN = /"arn:aws:sqs:[\w-]+:\d+:([\w-]+(?:\.fifo)?)"/g;
const BUCKET_ARN = /"arn:aws:s3:::([a-z\d][a-z\d.-]+[a-z\d])["/]/g;
const TABLE_ARN = /"arn:aws:dynamodb:[\w-]+:\d+:table\/([\w.-]+)["/]/g;
const LONGEST_FUNCTION_TIMEOUT = 900;
const QUEUE_DEFAULTS = {
  DelaySeconds: 0,
  MaximumMessageSize: MAX_MESSAGE_BYTES,
  MessageRetentionPeriod: 345_600,
  ReceiveMessageWaitTimeSeconds: 0,
  VisibilityTimeout: 30,
};
const FIFO_DEFAULTS = {
  ContentBasedDeduplication: false,
  DeduplicationScope: 'queue',
  FifoThroughputLimit: 'perQueue',
};

export const TABLE_TYPES = ['AWS::DynamoDB::Table', 'AWS::DynamoDB::GlobalTable'];
export const DATA_TYPES = [...TABLE_TYPES, 'AWS::SQS::Queue', 'AWS::S3::Bucket'];
export const ROUTE_TYPES = ['AWS::SNS::Topic', 'AWS::SNS::Subscription', 'AWS::Events::Rule'];

/** A queue that exists keeps its messages, and takes the new settings. */
export async function createQueue(
  aws: LocalAws,
  { name, properties }: Pick<Resource, 'name' | 'properties'>,
): Promise<void> {
  const isFifo = name.endsWith('.fifo');
  const defaults = { ...QUEUE_DEFAULTS, ...(isFifo && FIFO_DEFAULTS) };
  const Attributes = textAttributes(
    { ...defaults, ...properties },
    Object.keys({ ...QUEUE_DEFAULTS, ...FIFO_DEFAULTS }),
  );
  const { QueueUrl } = await aws.call('sqs', 'CreateQueue', {
    QueueName: name,
    Attributes: isFifo ? { FifoQueue: 'true' } : {},
  });
  await aws.call('sqs', 'SetQueueAttributes', { QueueUrl, Attributes });
}

/** Stands in for the queues that these resources use and that no template defines. Resolves to their names. */
export async function createImportedQueues(
  aws: LocalAws,
  users: readonly Resource[],
  defined: readonly string[],
): Promise<string[]> {
  const names = imported(QUEUE_ARN, users, defined);
  for (const name of names)
    await createQueue(aws, { name, properties: { VisibilityTimeout: LONGEST_FUNCTION_TIMEOUT } });
  return names;
}

export async function createBucket(aws: LocalAws, { name }: Pick<Resource, 'name'>): Promise<void> {
  await aws.call('s3', 'CreateBucket', { Bucket: name });
}

/** Stands in for imported buckets, as `createImportedQueues` does for queues. */
export async function createImportedBuckets(
  aws: LocalAws,
  users: readonly Resource[],
  defined: readonly string[],
): Promise<string[]> {
  const names = imported(BUCKET_ARN, users, defined);
  for (const name of names) await createBucket(aws, { name });
  return names;
}

/** Nothing can stand in for these, since no template has their keys. */
export function importedTables(users: readonly Resource[], defined: readonly string[]): string[] {
  return imported(TABLE_ARN, users, defined);
}

function imported(arn: RegExp, users: readonly Resource[], defined: readonly string[]): string[] {
  const mentions = JSON.stringify(users.map(({ properties }) => properties)).matchAll(arn);
  return [...new Set([...mentions].map(([, name]) => name as string))].filter((name) => !defined.includes(name));
}

/** Apart from creation, since a dead-letter queue can come after its source. */
export async function setRedrivePolicy(aws: LocalAws, { name, properties }: Resource): Promise<void> {
  const { RedrivePolicy } = properties;
  await aws.call('sqs', 'SetQueueAttributes', {
    QueueUrl: queueUrl(aws.endpoint, name),
    Attributes: { RedrivePolicy: JSON.stringify(RedrivePolicy) ?? '' },
  });
}

export async function createTopic(aws: LocalAws, { name, properties }: Resource): Promise<void> {
  const Attributes = textAttributes(properties, ['FifoTopic', 'ContentBasedDeduplication', 'MaximumMessageSize']);
  await aws.call('sns', 'CreateTopic', { Name: name, Attributes });
  for (const subscription of properties.Subscription ?? []) {
    await subscribe(aws, { ...subscription, TopicArn: arnOf('sns', name) });
  }
}

export async function subscribe(aws: LocalAws, properties: Wire): Promise<void> {
  const { TopicArn, Protocol, Endpoint } = properties;
  const Attributes = textAttributes(properties, ['RawMessageDelivery', 'FilterPolicy']);
  await unlessRefused(aws.call('sns', 'Subscribe', { TopicArn, Protocol, Endpoint, Attributes }));
}

export async function createBus(aws: LocalAws, { name }: Resource): Promise<void> {
  await aws
    .call('events', 'DescribeEventBus', { Name: name })
    .catch(() => aws.call('events', 'CreateEventBus', { Name: name }));
}

export async function createRule(aws: LocalAws, rule: Route, State = rule.properties.State): Promise<void> {
  const { EventBusName, EventPattern, Targets } = rule.properties;
  const name = versionOf(rule);
  const pattern = typeof EventPattern === 'string' ? EventPattern : JSON.stringify(EventPattern);
  await unlessRefused(aws.call('events', 'PutRule', { Name: name, EventBusName, State, EventPattern: pattern }));
  await unlessRefused(aws.call('events', 'PutTargets', { Rule: name, EventBusName, Targets }));
}

/** A resource that passes messages on and holds none. */
export type Route = Pick<Resource, 'type' | 'name' | 'properties'>;

/** Clears away what the next deployment lacks or has otherwise. That deployment then creates all its own again. */
export async function removeRoutes(aws: LocalAws, before: readonly Route[], after: readonly Route[]): Promise<void> {
  const staying = new Set(after.map(versionOf));
  for (const route of before.filter((one) => !staying.has(versionOf(one)))) {
    const { type, name, properties } = route;
    if (type !== 'AWS::Events::Rule') {
      await aws.call('sns', 'DeleteTopic', { TopicArn: properties.TopicArn ?? arnOf('sns', name) });
    } else if (!properties.ScheduleExpression) {
      await createRule(aws, route, 'DISABLED').catch((error) => {
        if (!(error instanceof NotRun)) throw error;
      });
    }
  }
}

/** The local EventBridge removes no target, so a rule that has changed is another rule. */
function versionOf({ name, properties }: Route): string {
  return `${name}-${hash('sha1', JSON.stringify(properties))}`;
}

/** The local SNS and EventBridge refuse what they do not implement, and say what that is. */
async function unlessRefused(request: Promise<unknown>): Promise<void> {
  try {
    await request;
  } catch (error) {
    throw error instanceof ServiceError ? new NotRun(error.message) : error;
  }
}

function textAttributes(properties: Wire, names: readonly string[]): Record<string, string> {
  const given = Object.entries(properties).filter(([name]) => names.includes(name));
  return Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
}
