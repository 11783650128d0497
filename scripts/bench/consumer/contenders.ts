import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { sqsOnce } from './ours.js';
import { handWritten, powertools } from './rivals.js';
import { measure, WORKLOADS } from './workloads.js';

const tunedClient = () =>
  new DynamoDBClient({ cacheMiddleware: true, requestHandler: { httpAgent: { maxSockets: 150 } } });
const contenders = {
  'sqs-once': sqsOnce,
  Powertools: powertools,
  'Powertools, tuned client': (workload) => powertools(workload, tunedClient()),
  'Hand-written': handWritten,
};

let lambda: (event: unknown, context: unknown) => Promise<unknown>;

/** A process serves one contender on one workload. */
export function handler({ name, workload, round }) {
  lambda ??= contenders[name](WORKLOADS[workload]);
  return measure(lambda, WORKLOADS[workload], round);
}
