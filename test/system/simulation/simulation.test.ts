import { expect, test, vi } from 'vitest';
import { Campaign, describeFailure, summarise } from './campaign.js';

// All waiting is on the virtual clock, and a run has its own limit there.
vi.setConfig({ testTimeout: 0 });

// Few runs meet these, so any change to the runtime may take them out of the first seeds.
const RAREST = [
  'request token still in progress',
  'retried: CommitUnknown',
  'retried: Contended',
  'parked half message resolved',
  'limit reached: retention',
  'lookup fails',
];

async function traceOf(seed: number) {
  const lines: string[] = [];
  await summarise(seed, (line) => lines.push(line));
  return lines;
}

test('the first seeds keep the promise, and between them meet the faults and rare paths', async () => {
  const campaign = new Campaign();
  const failures = [];
  const missing = () => campaign.neverSeen().filter((path) => !RAREST.includes(path));
  // A change may push some fault out of the first hundred, so it looks a little further for what is missing.
  for (let seed = 1; seed <= 100 || (seed <= 1000 && missing().length > 0); seed++) {
    const summary = await summarise(seed);
    campaign.add(summary);
    if (summary.violations.length > 0) failures.push(describeFailure(summary));
  }
  expect(failures).toEqual([]);
  expect(missing()).toEqual([]);
});

test('a seed replays exactly, whatever ran before it', async () => {
  const seeds = [1, 2, 3, 4];
  const traces = new Map<number, string[]>();
  for (const seed of seeds) traces.set(seed, await traceOf(seed));
  for (const seed of seeds.toReversed()) expect(await traceOf(seed)).toEqual(traces.get(seed));
  expect(new Set([...traces.values()].map(String)).size).toBe(seeds.length);
});
