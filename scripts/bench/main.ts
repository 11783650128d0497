import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { chart } from './consumer/chart.js';
import { compareAll } from './consumer/compare.js';
import { startStub } from './consumer/stub.js';
import { median, WORKLOADS } from './consumer/workloads.js';
import { SMALL_HEAP, worker } from './worker.js';

const LATENCY_MS = 8;
const DOLLARS_PER_MILLION = { writeUnits: 0.625, readUnits: 0.125 };
const IMPORTS = 61;

const { values: options } = parseArgs({ options: { chart: { type: 'string' }, only: { type: 'string' } } });
const stub = await startStub(LATENCY_MS);
const missed = [];
const expect = (met, target) => met || missed.push(target);
const round = (value, digits = 2) => Number(value.toFixed(digits));
const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);
const heading = (...cells) => console.log(`\n| ${cells.join(' | ')} |\n|${'---|'.repeat(cells.length)}`);

async function compare() {
  const results = await compareAll(stub.endpoint);
  heading(
    'Work',
    'Requests a message',
    'Write units a message',
    'Failed',
    'Speed against Powertools',
    'Against it with a tuned client',
  );
  WORKLOADS.forEach(({ name, most, speedup = 0 }, at) => {
    const [ours, ...rivals] = results[at];
    const speeds = rivals
      .slice(0, 2)
      .map(({ wallMs, failed }) =>
        failed > 0 ? `it fails ${round(100 * failed, 0)}%` : `${round(wallMs / ours.wallMs, 1)}×`,
      );
    row(name, round(ours.requests), round(ours.writeUnits), `${round(100 * ours.failed)}%`, ...speeds);
    for (const [count, limit] of Object.entries({ ...most, failed: 0 }))
      expect(ours[count] <= limit, `${name}: ${count} ≤ ${limit}`);
    expect(rivals[0].wallMs / ours.wallMs >= speedup, `${name}: ${speedup}× Powertools`);
  });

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
  WORKLOADS.forEach((workload, at) => {
    for (const { name, requests, writeUnits, readUnits, cancelled, failed, wallMs, cpuMs } of results[at]) {
      if (name.includes('tuned')) continue;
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
  });
  if (options.chart) writeFileSync(options.chart, chart(WORKLOADS, results));
}

async function scale() {
  const child = await worker('consumer/scale.ts')(stub.endpoint, ['--expose-gc', ...SMALL_HEAP]);
  const { smallCpuMs, largeCpuMs, peakMb } = await child.call('largeBatches');
  console.log(
    `\nCPU for a batch of 1,000: ${round(smallCpuMs, 0)} ms; of 10,000: ${round(largeCpuMs, 0)} ms (${round(largeCpuMs / smallCpuMs, 1)}×). Peak memory: ${round(peakMb, 0)} MB`,
  );
  expect(largeCpuMs <= 12 * smallCpuMs && peakMb < 256, 'A batch of 10,000: 12× the CPU of 1,000, under 256 MB');

  const heapMb = await child.call('warmInvocations');
  await child.stop();
  console.log(
    `Heap after warm invocations: ${Object.entries(heapMb)
      .map(([count, mb]) => `${round(mb, 1)} MB at ${count}`)
      .join(', ')}`,
  );
  expect(heapMb[2000] - heapMb[500] < 1, 'Flat memory over 2,000 invocations');
}

async function coldStart() {
  const bundles = ['minimal-handler', 'bare-clients'].map((name) => ({
    start: worker(`consumer/${name}.ts`),
    times: [],
  }));
  for (let count = 0; count < IMPORTS; count++) {
    for (const { start, times } of bundles) {
      const child = await start(stub.endpoint);
      times.push(child.importMs);
      await child.stop();
    }
  }
  const [ours, bare] = bundles.map(({ times }) => median(times));
  console.log(
    `Import of a minimal handler: ${round(ours, 1)} ms; of the two bare SDK clients: ${round(bare, 1)} ms (${round(ours / bare)}×)`,
  );
  expect(ours <= 1.15 * bare, 'Import within 1.15× the bare clients');
}

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}. The stub answers in ${LATENCY_MS} ms.`);
for (const part of [compare, scale, coldStart]) if (!options.only || options.only === part.name) await part();
stub.stop();
// Times depend on the machine, so a miss is reported and fails nothing. The counts are tests.
for (const target of missed) console.log(`Missed: ${target}`);
