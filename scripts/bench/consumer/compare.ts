import { worker } from '../worker.js';
import { median, WORKLOADS } from './workloads.js';

const NAMES = ['sqs-once', 'Powertools', 'Powertools, tuned client', 'Hand-written'];
const COUNTS = ['requests', 'writeUnits', 'readUnits', 'cancelled', 'failed'];

/**
 * Every workload on every contender. They take turns round by round, so that a busy moment hits them all, and
 * each has a process of its own, so that none collects another's garbage.
 */
export async function compareAll(endpoint) {
  const start = worker('consumer/contenders.ts');
  const results = [];
  for (const [workload, { speedup }] of WORKLOADS.entries()) {
    const entries = await Promise.all(NAMES.map(async (name) => ({ name, child: await start(endpoint), rounds: [] })));
    // The workloads with no speed to meet take seconds a round.
    const [warmUps, measuredRounds] = speedup ? [30, 31] : [2, 9];
    for (let round = -warmUps; round < measuredRounds; round++) {
      const first = Math.abs(round) % entries.length;
      for (const { name, child, rounds } of [...entries.slice(first), ...entries.slice(0, first)]) {
        const measured = await child.call({ name, workload, round });
        if (round >= 0) rounds.push(measured);
      }
    }
    await Promise.all(entries.map(({ child }) => child.stop()));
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
