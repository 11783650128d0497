import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

// Windows has no process groups, and ends a process's children with it.
const HAS_GROUPS = process.platform !== 'win32';

/** Starts each child in a process group of its own, so that whatever it starts in turn is killed with it. */
export class Processes {
  readonly #directory: string;
  readonly #running = new Set<ChildProcess>();
  readonly #reaper: ChildProcess;
  #stopped = false;

  constructor(directory: string) {
    this.#directory = directory;
    // Plain files, so that no loader or flag of this process is needed around a user's bundle.
    const build = (names: string[], format: 'esm' | 'cjs'): unknown =>
      buildSync({
        entryPoints: names.map((name) => fileURLToPath(new URL(`child/${name}.js`, import.meta.url))),
        outdir: directory,
        outExtension: { '.js': format === 'esm' ? '.mjs' : '.cjs' },
        bundle: true,
        platform: 'node',
        format,
        logLevel: 'error',
        // The package's build gives each file a `require` from `import.meta.url`, which CommonJS lacks.
        define: format === 'cjs' ? { 'import.meta.url': '__filename' } : {},
      });
    build(['reaper', 'runtime'], 'esm');
    // With an ES module as its preload, Node would load the app as one too.
    build(['bundler'], 'cjs');
    this.#reaper = spawn(process.execPath, [this.program('reaper.mjs'), directory], {
      detached: HAS_GROUPS,
      env: {},
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    // If somebody kills the reaper, `stop` still ends every child.
    this.#reaper.stdin?.on('error', () => {});
  }

  program(name: 'reaper.mjs' | 'runtime.mjs' | 'bundler.cjs'): string {
    return join(this.#directory, name);
  }

  spawn(command: string, args: readonly string[], options: SpawnOptions): ChildProcess {
    if (this.#stopped) throw new Error('sqs-once dev has stopped.');
    const child = spawn(command, args, { ...options, detached: HAS_GROUPS });
    if (child.pid === undefined) return child;
    this.#running.add(child);
    this.#tellReaper();
    return child.once('exit', () => {
      this.kill(child);
      this.#running.delete(child);
      this.#tellReaper();
    });
  }

  kill(child: ChildProcess): void {
    if (!this.#running.has(child)) return;
    try {
      process.kill(targetOf(child), 'SIGKILL');
    } catch {
      // Its group is empty already.
    }
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    for (const child of this.#running) this.kill(child);
    await Promise.all([...this.#running].map((child) => once(child, 'exit')));
    if (this.#reaper.kill('SIGKILL')) await once(this.#reaper, 'exit');
  }

  #tellReaper(): void {
    this.#reaper.stdin?.write(`${JSON.stringify([...this.#running].map(targetOf))}\n`);
  }
}

function targetOf(child: ChildProcess): number {
  return (child.pid as number) * (HAS_GROUPS ? -1 : 1);
}
