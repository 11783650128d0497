import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { basename, dirname, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import type { BundleReply, BundlerGreeting } from './child/protocol.js';

export interface AppProcess {
  readonly cwd: string;
  /** Takes what the process has printed since the last call. */
  takeOutput(): string[];
  kill(): void;
}

/** The app or a bundler failed. `output` is what it printed. */
export class BuildError extends Error {
  constructor(
    message: string,
    readonly output: readonly string[],
  ) {
    super(message);
  }
}

// What the bundler printed comes through a pipe of its own, and may be behind its answer.
const OUTPUT_LAG_MS = 100;

/** The CDK app's process after its synthesis, which bundles a function as the app itself would. See child/bundler.ts. */
export class Bundler {
  /** The source files that the last bundle of each function names in its source maps. */
  readonly #sources = new Map<string, string[]>();

  private constructor(
    private readonly app: AppProcess,
    private readonly socket: Socket,
    private readonly lines: AsyncIterator<string>,
    private readonly greeting: BundlerGreeting,
  ) {}

  static async greet(app: AppProcess, socket: Socket): Promise<Bundler> {
    // A broken connection ends the lines, and `nextMessage` tells of that.
    socket.on('error', () => {});
    const lines = createInterface(socket)
      .on('error', () => {})
      [Symbol.asyncIterator]();
    return new Bundler(app, socket, lines, await nextMessage(app, lines));
  }

  get isRunning(): boolean {
    return !this.socket.destroyed;
  }

  /** Where the app and the handlers have their files, as far as that is known. */
  get directories(): string[] {
    const files = [...this.greeting.scripts, ...[...this.#sources.values()].flat()];
    return [...Object.values(this.greeting.functions).map(({ sourcePath }) => sourcePath), ...files.map(dirname)];
  }

  /** Whether the app itself loaded this file, so that the stacks may depend on it. */
  isPartOfApp(file: string): boolean {
    return this.greeting.scripts.includes(file);
  }

  has(functionPath: string): boolean {
    return Object.hasOwn(this.greeting.functions, functionPath);
  }

  /** A guess, good for choosing what to bundle first. */
  mayUse(functionPath: string, file: string): boolean {
    const { command = [] } = this.greeting.functions[functionPath] ?? {};
    return command.join(' ').includes(basename(file)) || (this.#sources.get(functionPath) ?? []).includes(file);
  }

  /** Resolves to the bundle's directory, which is named after its content. One call at a time. */
  async bundle(functionPath: string): Promise<string> {
    this.app.takeOutput();
    this.socket.write(`${JSON.stringify(functionPath)}\n`);
    const reply = await nextMessage<BundleReply>(this.app, this.lines);
    if ('error' in reply) {
      await setTimeout(OUTPUT_LAG_MS);
      const output = this.app.takeOutput().filter((line) => !line.startsWith('Bundling asset '));
      const reason = reply.error.replace(/^Failed to bundle asset .*? is located at .*?: (Error: )?/, '');
      throw new BuildError(`${functionPath} cannot be bundled. ${reason}`, output);
    }
    this.#sources.set(functionPath, sourcesOf(reply.directory, this.app.cwd));
    return reply.directory;
  }

  stop(): void {
    this.app.kill();
    this.socket.destroy();
  }
}

async function nextMessage<Message>(app: AppProcess, lines: AsyncIterator<string>): Promise<Message> {
  const { done, value } = await lines.next();
  if (done) throw new BuildError("The CDK app's process has ended.", app.takeOutput());
  return JSON.parse(value);
}

/** Our maps name their sources from the project's folder, and those of other bundlers from their own. */
function sourcesOf(directory: string, cwd: string): string[] {
  if (!statSync(directory).isDirectory()) return [];
  return readdirSync(directory)
    .filter((name) => name.endsWith('js.map'))
    .flatMap((name): string[] => JSON.parse(readFileSync(join(directory, name), 'utf8')).sources ?? [])
    .filter((source) => !source.includes('node_modules/'))
    .flatMap((source) => [resolve(cwd, source), resolve(directory, source)].filter(existsSync));
}
