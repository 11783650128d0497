import { ServiceError } from '../errors.js';
import { ACCOUNT, arnOf } from '../identity.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { catchUp, emptyQueue, type Queue } from './queue.js';
import { integerIn, invalidValue, MAX_MESSAGE_BYTES, missing } from './rules.js';
import { makeUntidy, reportedCounts } from './untidy.js';

type Attributes = Record<string, string>;

const NUMERIC_ATTRIBUTES = new Map([
  ['VisibilityTimeout', { initial: 30, min: 0, max: 43_200 }],
  ['DelaySeconds', { initial: 0, min: 0, max: 900 }],
  ['MessageRetentionPeriod', { initial: 345_600, min: 60, max: 1_209_600 }],
  ['MaximumMessageSize', { initial: MAX_MESSAGE_BYTES, min: 1024, max: MAX_MESSAGE_BYTES }],
  ['ReceiveMessageWaitTimeSeconds', { initial: 0, min: 0, max: 20 }],
]);
const FIFO_DEFAULTS = {
  FifoQueue: 'true',
  ContentBasedDeduplication: 'false',
  DeduplicationScope: 'queue',
  FifoThroughputLimit: 'perQueue',
};
const OPTIONAL_ATTRIBUTES = [
  'RedrivePolicy',
  'RedriveAllowPolicy',
  'Policy',
  'KmsMasterKeyId',
  'KmsDataKeyReusePeriodSeconds',
  'SqsManagedSseEnabled',
];

/** The queue as it is now. The host of a URL plays no part, so that one built from an ARN works too. */
export function queueAt(world: World, urlOrArn: string): Queue | undefined {
  const [name = '', account] = urlOrArn.split(/[/:]/).reverse();
  const queue = account === ACCOUNT ? world.state.queues.get(name) : undefined;
  if (queue) catchUp(queue, world.clock.now());
  return queue;
}

export function findQueue(world: World, queueUrl: string | undefined): Queue {
  if (!queueUrl) throw missing('QueueUrl');
  const queue = queueUrl.includes('/') ? queueAt(world, queueUrl) : undefined;
  if (!queue) throw new ServiceError('QueueDoesNotExist', 'The specified queue does not exist.');
  return queue;
}

export function redrivePolicyOf({ attributes }: Queue): Wire | undefined {
  return attributes.RedrivePolicy ? JSON.parse(attributes.RedrivePolicy) : undefined;
}

function urlOf(world: World, name: string): string {
  return `${world.endpoint}/${ACCOUNT}/${name}`;
}

function parseQueueAttributes(world: World, queue: Pick<Queue, 'fifo' | 'arn'>, given: Wire = {}): Attributes {
  const parse = (name: string, value: string): string => {
    const range = NUMERIC_ATTRIBUTES.get(name);
    if (range && !(/^\d+$/.test(value) && Number(value) >= range.min && Number(value) <= range.max)) {
      const message = `Invalid value ${value} for the parameter ${name}: it must be ${range.min} to ${range.max}.`;
      throw new ServiceError('InvalidAttributeValue', message);
    }
    if (!range && !OPTIONAL_ATTRIBUTES.includes(name) && !(queue.fifo && Object.hasOwn(FIFO_DEFAULTS, name))) {
      throw new ServiceError('InvalidAttributeName', `Unknown Attribute ${name}.`);
    }
    return name === 'RedrivePolicy' && value ? parseRedrivePolicy(world, queue, value) : value;
  };
  return Object.fromEntries(Object.entries(given).map(([name, value]) => [name, parse(name, String(value))]));
}

function parseRedrivePolicy(world: World, source: Pick<Queue, 'fifo' | 'arn'>, text: string): string {
  const refusal = (reason: string): ServiceError =>
    invalidValue(`Value ${text} for parameter RedrivePolicy is invalid. Reason: ${reason}.`);
  let policy: Wire;
  try {
    policy = { ...JSON.parse(text) };
  } catch {
    throw refusal('Redrive policy is not a valid JSON map');
  }
  const target = queueAt(world, String(policy.deadLetterTargetArn));
  if (!target || target.arn === source.arn) throw refusal('Dead letter target does not exist or is the queue itself');
  if (target.fifo !== source.fifo) throw refusal('Dead-letter queue must be same type of queue as the source');
  const maxReceiveCount = integerIn('maxReceiveCount', Number(policy.maxReceiveCount ?? 10), 1, 1000);
  return JSON.stringify({ deadLetterTargetArn: target.arn, maxReceiveCount });
}

function listUrls(
  world: World,
  input: Wire,
  matches: (queue: Queue) => boolean,
): { urls: string[]; NextToken?: string } {
  const limit = integerIn('MaxResults', input.MaxResults ?? 1000, 1, 1000);
  const names = [...world.state.queues.values()]
    .filter((queue) => matches(queue) && queue.name > (input.NextToken ?? ''))
    .map(({ name }) => name)
    .sort();
  const urls = names.slice(0, limit).map((name) => urlOf(world, name));
  return { urls, NextToken: input.MaxResults && names.length > limit ? names[limit - 1] : undefined };
}

const MOST_IN_FLIGHT = 120_000;

export const queueOperations: Operations = {
  CreateQueue(world, { QueueName: name = '', Attributes = {} }) {
    const fifo = String(Attributes.FifoQueue) === 'true';
    if (name.length > 80 || !(fifo ? /^[\w-]+\.fifo$/ : /^[\w-]+$/).test(name)) {
      throw invalidValue(
        'A queue name is 1 to 80 letters, digits, hyphens or underscores, and ends with .fifo if and only if FifoQueue is true.',
      );
    }
    const arn = arnOf('sqs', name);
    const given = parseQueueAttributes(world, { fifo, arn }, Attributes);
    const existing = world.state.queues.get(name);
    const changed = existing && Object.keys(given).find((key) => given[key] !== existing.attributes[key]);
    if (changed) {
      const message = `A queue already exists with the same name and a different value for attribute ${changed}`;
      throw new ServiceError('QueueNameExists', message);
    }
    if (!existing) {
      const attributes = {
        ...Object.fromEntries([...NUMERIC_ATTRIBUTES].map(([key, { initial }]) => [key, String(initial)])),
        ...(fifo && FIFO_DEFAULTS),
        ...given,
        QueueArn: arn,
        CreatedTimestamp: String(Math.floor(world.clock.now() / 1000)),
      };
      world.state.queues.set(name, emptyQueue({ name, arn, fifo, attributes, accepted: new Map() }));
    }
    return { QueueUrl: urlOf(world, name) };
  },

  DeleteQueue(world, { QueueUrl }) {
    const { name } = findQueue(world, QueueUrl);
    world.state.queues.delete(name);
    world.clock.wake(name);
    return {};
  },

  /** Our own, and no part of SQS. */
  MakeUntidy(world, { QueueUrl, Seed, InFlightLimit = MOST_IN_FLIGHT }) {
    const seed = integerIn('Seed', Seed, 0, Number.MAX_SAFE_INTEGER);
    makeUntidy(
      findQueue(world, QueueUrl),
      seed,
      integerIn('InFlightLimit', InFlightLimit, 1, MOST_IN_FLIGHT),
      world.clock.now(),
    );
    return {};
  },

  PurgeQueue(world, { QueueUrl }) {
    const queue = findQueue(world, QueueUrl);
    Object.assign(queue, emptyQueue(queue));
    return {};
  },

  GetQueueUrl: (world, { QueueName, QueueOwnerAWSAccountId = ACCOUNT }) => ({
    QueueUrl: urlOf(world, findQueue(world, `${QueueOwnerAWSAccountId}/${QueueName}`).name),
  }),

  ListQueues(world, input) {
    const { urls, NextToken } = listUrls(world, input, ({ name }) => name.startsWith(input.QueueNamePrefix ?? ''));
    return { QueueUrls: urls.length > 0 ? urls : undefined, NextToken };
  },

  ListDeadLetterSourceQueues(world, input) {
    const { arn } = findQueue(world, input.QueueUrl);
    const { urls, NextToken } = listUrls(world, input, (queue) => redrivePolicyOf(queue)?.deadLetterTargetArn === arn);
    return { queueUrls: urls, NextToken };
  },

  GetQueueAttributes(world, { QueueUrl, AttributeNames = [] }) {
    const queue = findQueue(world, QueueUrl);
    const { visible, inFlight, delayed } = reportedCounts(queue, world.clock.now());
    const all: Attributes = {
      LastModifiedTimestamp: String(queue.attributes.CreatedTimestamp),
      ...queue.attributes,
      ApproximateNumberOfMessages: String(visible),
      ApproximateNumberOfMessagesNotVisible: String(inFlight),
      ApproximateNumberOfMessagesDelayed: String(delayed),
    };
    const unknown = AttributeNames.find(
      (name: string) => ![...Object.keys(all), ...OPTIONAL_ATTRIBUTES, 'All'].includes(name),
    );
    if (unknown) throw new ServiceError('InvalidAttributeName', `Unknown Attribute ${unknown}.`);
    const wanted = Object.entries(all).filter(
      ([name, value]) => value !== '' && (AttributeNames.includes('All') || AttributeNames.includes(name)),
    );
    return { Attributes: wanted.length > 0 ? Object.fromEntries(wanted) : undefined };
  },

  SetQueueAttributes(world, { QueueUrl, Attributes = {} }) {
    const queue = findQueue(world, QueueUrl);
    if ('FifoQueue' in Attributes) throw new ServiceError('InvalidAttributeName', 'A queue cannot change its type.');
    Object.assign(queue.attributes, parseQueueAttributes(world, queue, Attributes), {
      LastModifiedTimestamp: String(Math.floor(world.clock.now() / 1000)),
    });
    return {};
  },
};
