import { worker } from '../worker.js';
import type { Contender, Turn } from './contenders.js';
import { type Measurement, median, WORKLOADS, type Workload } from './workloads.js';

export interface Comparison {
  readonly workload: Workload;
  readonly results: Readonly<Record<Contender, Measurement>>;
}

const CONTENDERS: readonly Contender[] = ['sqs-once', 'Powertools', 'Powertools, tuned client', 'Hand-written'];

/**
 * Every workload on every contender. They take turns round by round, so that a busy moment hits them all, and
 * each has a process of its own, so that none collects another's garbage.
 */
export async function compareAll(endpoint: string): Promise<Comparison[]> {
  const start = worker('consumer/contenders.ts');
  const comparisons: Comparison[] = [];
  for (const workload of WORKLOADS) {
    const entries = await Promise.all(
      CONTENDERS.map(async (contender) => ({ contender, child: await start(endpoint), rounds: [] as Measurement[] })),
    );
    const [warmUps, measuredRounds] = workload.slow ? [2, 9] : [30, 31];
    for (let round = -warmUps; round < measuredRounds; round++) {
      const first = Math.abs(round) % entries.length;
      for (const { contender, child, rounds } of [...entries.slice(first), ...entries.slice(0, first)]) {
        const measured = await child.call<Measurement>({
          contender,
          workloadName: workload.name,
          round,
        } satisfies Turn);
        if (round >= 0) rounds.push(measured);
      }
    }
    await Promise.all(entries.map(({ child }) => child.stop()));
    const results = Object.fromEntries(entries.map(({ contender, rounds }) => [contender, summarise(rounds)]));
    comparisons.push({ workload, results: results as Comparison['results'] });
  }
  return comparisons;
}

function summarise(rounds: readonly Measurement[]): Measurement {
  const mean = (field: keyof Measurement): number =>
    Number((rounds.reduce((sum, round) => sum + round[field], 0) / rounds.length).toFixed(6));
  return {
    requests: mean('requests'),
    writeUnits: mean('writeUnits'),
    readUnits: mean('readUnits'),
    cancelled: mean('cancelled'),
    failed: mean('failed'),
    wallMs: median(rounds.map(({ wallMs }) => wallMs)),
    cpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
  };
}
