import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { sqsOnce } from './ours.js';
import { handWritten, powertools } from './rivals.js';
import { measure, median, WORKLOADS } from './workloads.js';

const WARM_UP_ROUNDS = 15;
const ROUNDS = 31;
const COUNTS = ['requests', 'writeUnits', 'readUnits', 'cancelled', 'failed'];

const contenders = {
  'sqs-once': sqsOnce,
  Powertools: powertools,
  'Powertools, tuned client': (workload) =>
    powertools(
      workload,
      new DynamoDBClient({ cacheMiddleware: true, requestHandler: { httpAgent: { maxSockets: 150 } } }),
    ),
  'Hand-written': handWritten,
};

/** Every workload on every contender, taking turns round by round, so that a busy moment hits them all. */
export async function handler() {
  const results = [];
  for (const workload of WORKLOADS) {
    const entries = Object.entries(contenders).map(([name, create]) => ({ name, run: create(workload), rounds: [] }));
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      const first = Math.abs(round) % entries.length;
      for (const { run, rounds } of [...entries.slice(first), ...entries.slice(0, first)]) {
        const measured = await measure(run, workload, round);
        if (round >= 0) rounds.push(measured);
      }
    }
    results.push(entries.map(({ name, rounds }) => ({ name, ...summarise(rounds) })));
  }
  return results;
}

function summarise(rounds) {
  const mean = (field) => Number((rounds.reduce((sum, round) => sum + round[field], 0) / rounds.length).toFixed(6));
  return {
    ...Object.fromEntries(COUNTS.map((field) => [field, mean(field)])),
    wallMs: median(rounds.map(({ wallMs }) => wallMs)),
    cpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
  };
}
