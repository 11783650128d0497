import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { sqsOnce } from './ours.js';
import { handWritten, powertools } from './rivals.js';
import { type BatchHandler, type Measurement, measure, WORKLOADS, type Workload } from './workloads.js';

const tunedClient = (): DynamoDBClient =>
  new DynamoDBClient({ cacheMiddleware: true, requestHandler: { httpAgent: { maxSockets: 150 } } });
const contenders = {
  'sqs-once': sqsOnce,
  Powertools: powertools,
  'Powertools, tuned client': (workload: Workload): BatchHandler => powertools(workload, tunedClient()),
  'Hand-written': handWritten,
};

export type Contender = keyof typeof contenders;

export interface Turn {
  readonly contender: Contender;
  readonly workloadName: string;
  readonly round: number;
}

let lambda: BatchHandler | undefined;

/** A process serves one contender on one workload. */
export function handler({ contender, workloadName, round }: Turn): Promise<Measurement> {
  const workload = WORKLOADS.find(({ name }) => name === workloadName);
  if (!workload) throw new Error(`No workload is named ${workloadName}`);
  lambda ??= contenders[contender](workload);
  return measure(lambda, workload, round);
}
