import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { PATCHES, type Patch } from './patches.js';

const ROOT = join(import.meta.dirname, '../../../..');
const MOST_RUNS = 1000;

/** Puts each fault whose name holds `text` into a bundle of the runtime. Resolves to whether all were caught. */
export async function tryDeliberateFaults(text: string): Promise<boolean> {
  const patches = PATCHES.filter(({ fault }) => fault.toLowerCase().includes(text.toLowerCase()));
  if (patches.length === 0) throw new Error(`No deliberate fault has "${text}" in its name.`);
  // Inside the project, so that the bundle finds the packages.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const directory = mkdtempSync(join(ROOT, '.cache/deliberate-faults-'));
  let allCaught = true;
  console.log('| Fault | Checker | First seed | Finding |\n|---|---|--:|---|');
  try {
    for (const patch of patches) {
      const { seed = 'FAILED', problem } = await search(patch, join(directory, 'search.mjs'));
      console.log(`| ${patch.fault} | \`${patch.checker}\` | ${seed} | ${problem} |`);
      allCaught &&= seed !== 'FAILED';
    }
  } finally {
    rmSync(directory, { recursive: true });
  }
  return allCaught;
}

async function search(patch: Patch, outfile: string): Promise<{ seed?: number; problem: string }> {
  const path = join(ROOT, patch.file);
  const source = readFileSync(path, 'utf8');
  const places = source.split(patch.find).length - 1;
  if (places !== 1) return { problem: `The patch no longer applies: ${patch.file} has its text ${places} times.` };

  const contents = source.replace(patch.find, patch.put);
  const patching: Plugin = {
    name: 'patch',
    setup: (bundler) =>
      bundler.onLoad({ filter: /\.ts$/ }, (file) => (file.path === path ? { contents, loader: 'ts' } : undefined)),
  };
  await build({
    entryPoints: [join(import.meta.dirname, 'search.ts')],
    alias: { 'sqs-once': join(ROOT, 'lib/index.ts') },
    plugins: [patching],
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    logLevel: 'error',
    outfile,
  });
  const found = execFileSync(process.execPath, [outfile, patch.checker, String(MOST_RUNS)], { encoding: 'utf8' });
  return found ? JSON.parse(found) : { problem: `It was not caught in ${MOST_RUNS} runs.` };
}
