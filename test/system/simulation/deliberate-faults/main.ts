import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build, type Plugin } from 'esbuild';
import pLimit from 'p-limit';
import { PATCHES, type Patch } from './patches.js';

const ROOT = join(import.meta.dirname, '../../../..');
const LAST_SEED = 3000;

interface Finding {
  readonly seed?: number;
  readonly problem: string;
}

/** Puts each fault whose name or checker holds `text` into a bundle of the runtime. Resolves to whether all were caught. */
export async function tryDeliberateFaults(text: string, workers: number): Promise<boolean> {
  const patches = PATCHES.filter(({ fault, checker }) =>
    `${fault} ${checker}`.toLowerCase().includes(text.toLowerCase()),
  );
  if (patches.length === 0) throw new Error(`No deliberate fault has "${text}" in its name.`);
  // Inside the project, so that the bundle finds the packages.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const directory = mkdtempSync(join(ROOT, '.cache/deliberate-faults-'));
  let allCaught = true;
  console.log('| Fault | Checker | First seed | Finding |\n|---|---|--:|---|');
  try {
    const inTurn = pLimit(workers);
    const searches = patches.map((patch, at) => ({
      patch,
      finding: inTurn(() => search(patch, join(directory, `${at}.mjs`))).catch(
        (error): Finding => ({ problem: String(error) }),
      ),
    }));
    for (const { patch, finding } of searches) {
      const { seed = 'FAILED', problem } = await finding;
      console.log(`| ${patch.fault} | \`${patch.checker}\` | ${seed} | ${problem} |`);
      allCaught &&= seed !== 'FAILED';
    }
  } finally {
    rmSync(directory, { recursive: true });
  }
  return allCaught;
}

async function search(patch: Patch, outfile: string): Promise<Finding> {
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
  const { checker, theme = '' } = patch;
  const { stdout: found } = await promisify(execFile)(process.execPath, [outfile, checker, String(LAST_SEED), theme]);
  return found ? JSON.parse(found) : { problem: `It was not caught by seed ${LAST_SEED}.` };
}
