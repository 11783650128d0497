import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { chart } from './consumer/chart.js';
import { type Comparison, compareAll } from './consumer/compare.js';
import type { HeapSizes, LargeBatches } from './consumer/scale.js';
import { startStub } from './consumer/stub.js';
import { type Counts, median } from './consumer/workloads.js';
import { SMALL_HEAP, type StartWorker, worker } from './worker.js';

const LATENCY_MS = 8;
const DOLLARS_PER_MILLION = { writeUnits: 0.625, readUnits: 0.125 };
const IMPORTS = 61;

const { values: options } = parseArgs({ options: { chart: { type: 'string' }, only: { type: 'string' } } });
const stub = await startStub(LATENCY_MS);
const missed: string[] = [];
const round = (value: number, digits = 2): number => Number(value.toFixed(digits));
const row = (...cells: (string | number)[]): void => console.log(`| ${cells.join(' | ')} |`);
const heading = (...cells: string[]): void =>
  console.log(`\n| ${cells.join(' | ')} |\n|${'---|'.repeat(cells.length)}`);

function check(met: boolean, bound: string): void {
  if (!met) missed.push(bound);
}

async function compare(): Promise<void> {
  const comparisons = await compareAll(stub.endpoint);
  printSummary(comparisons);
  printInFull(comparisons);
  for (const { workload, results } of comparisons) {
    for (const [count, limit] of Object.entries({ ...workload.most, failed: 0 })) {
      check(results['sqs-once'][count as keyof Counts] <= limit, `${workload.name}: ${count} ≤ ${limit}`);
    }
  }
  if (options.chart) writeFileSync(options.chart, chart(comparisons));
}

function printSummary(comparisons: readonly Comparison[]): void {
  heading(
    'Work',
    'Requests a message',
    'Write units a message',
    'Failed',
    'Speed against Powertools',
    'Against it with a tuned client',
  );
  for (const { workload, results } of comparisons) {
    const ours = results['sqs-once'];
    const speeds = [results.Powertools, results['Powertools, tuned client']].map(({ wallMs, failed }) =>
      failed > 0 ? `it fails ${round(100 * failed, 0)}%` : `${round(wallMs / ours.wallMs, 1)}×`,
    );
    row(workload.name, round(ours.requests), round(ours.writeUnits), `${round(100 * ours.failed)}%`, ...speeds);
  }
}

function printInFull(comparisons: readonly Comparison[]): void {
  heading(
    'Work',
    'Handler',
    'Requests',
    'Write units',
    'Read units',
    '$ a million',
    'Cancelled',
    'Failed',
    'Wall ms',
    'CPU ms',
  );
  for (const { workload, results } of comparisons) {
    for (const [name, measurement] of Object.entries(results)) {
      if (name.includes('tuned')) continue;
      const { requests, writeUnits, readUnits, cancelled, failed, wallMs, cpuMs } = measurement;
      const dollars = writeUnits * DOLLARS_PER_MILLION.writeUnits + readUnits * DOLLARS_PER_MILLION.readUnits;
      const shares = [cancelled, failed].map((share) => `${round(100 * share, 0)}%`);
      const counts = [requests, writeUnits, readUnits].map((count) => round(count));
      row(
        name === 'sqs-once' ? workload.name : '',
        name,
        ...counts,
        dollars.toFixed(2),
        ...shares,
        round(wallMs, 0),
        round(cpuMs, 0),
      );
    }
  }
}

async function scale(): Promise<void> {
  const child = await worker('consumer/scale.ts')(stub.endpoint, ['--expose-gc', ...SMALL_HEAP]);
  const { smallCpuMs, largeCpuMs, peakMb } = await child.call<LargeBatches>('largeBatches');
  console.log(
    `\nCPU for a batch of 1,000: ${round(smallCpuMs, 0)} ms; of 10,000: ${round(largeCpuMs, 0)} ms (${round(largeCpuMs / smallCpuMs, 1)}×). Peak memory: ${round(peakMb, 0)} MB`,
  );
  check(largeCpuMs <= 12 * smallCpuMs && peakMb < 256, 'A batch of 10,000: 12× the CPU of 1,000, under 256 MB');

  const heapMb = await child.call<HeapSizes>('warmInvocations');
  await child.stop();
  console.log(
    `Heap after warm invocations: ${Object.entries(heapMb)
      .map(([count, mb]) => `${round(mb, 1)} MB at ${count}`)
      .join(', ')}`,
  );
  check(Number(heapMb[2000]) - Number(heapMb[500]) < 1, 'Flat memory over 2,000 invocations');
}

async function coldStart(): Promise<void> {
  const timing = (entry: string): { start: StartWorker; times: number[] } => ({ start: worker(entry), times: [] });
  const bundles = [timing('consumer/minimal-handler.ts'), timing('consumer/bare-clients.ts')] as const;
  for (let count = 0; count < IMPORTS; count++) {
    for (const { start, times } of bundles) {
      const child = await start(stub.endpoint);
      times.push(child.importMs);
      await child.stop();
    }
  }
  const [ours, bare] = [median(bundles[0].times), median(bundles[1].times)];
  console.log(
    `Import of a minimal handler: ${round(ours, 1)} ms; of the two bare SDK clients: ${round(bare, 1)} ms (${round(ours / bare)}×)`,
  );
  check(ours <= 1.15 * bare, 'Import within 1.15× the bare clients');
}

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}. The stub answers in ${LATENCY_MS} ms.`);
for (const part of [compare, scale, coldStart]) if (!options.only || options.only === part.name) await part();
stub.stop();
// Times depend on the machine, so a miss is reported and fails nothing. The counts are tests.
for (const bound of missed) console.log(`Missed: ${bound}`);
