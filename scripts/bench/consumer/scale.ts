import { sqsOnce } from './ours.js';
import { askStub, context, eventOf, measure, median } from './workloads.js';

const MEGABYTE = 1024 * 1024;

export interface LargeBatches {
  readonly smallCpuMs: number;
  readonly largeCpuMs: number;
  readonly peakMb: number;
}

/** The heap in megabytes, by the number of invocations so far. */
export type HeapSizes = Record<number, number>;

async function largeBatches(): Promise<LargeBatches> {
  const run = sqsOnce({});
  const cpu: Record<1000 | 10_000, number[]> = { 1000: [], 10000: [] };
  for (let round = -2; round < 5; round++) {
    for (const size of round < 0 ? ([1000] as const) : ([1000, 10_000] as const)) {
      const { cpuMs, failed } = await measure(run, { name: `A batch of ${size}`, size }, round);
      if (failed > 0) throw new Error(`Some of a batch of ${size} failed`);
      if (round >= 0) cpu[size].push(cpuMs);
    }
  }
  return {
    smallCpuMs: median(cpu[1000]),
    largeCpuMs: median(cpu[10_000]),
    peakMb: process.resourceUsage().maxRSS / 1024,
  };
}

async function warmInvocations(): Promise<HeapSizes> {
  const { gc } = globalThis;
  if (!gc) throw new Error('Start Node with --expose-gc');
  const run = sqsOnce({});
  const heapMb: HeapSizes = {};
  for (let invocation = 1; invocation <= 2000; invocation++) {
    await run(eventOf({ size: 10 }, invocation), context);
    if (invocation % 500 > 0) continue;
    await askStub('clear');
    gc();
    heapMb[invocation] = process.memoryUsage().heapUsed / MEGABYTE;
  }
  return heapMb;
}

const parts = { largeBatches, warmInvocations };

export const handler = (part: keyof typeof parts): Promise<LargeBatches | HeapSizes> => parts[part]();
