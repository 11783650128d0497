import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { clip } from '../../support/errors.js';
import { ACCOUNT, REGION } from '../local/identity.js';
import type { Wire } from '../local/index.js';
import { type AppProcess, BuildError, Bundler } from './bundler.js';
import { BUNDLER_SOCKET, BUNDLING_STACKS } from './child/protocol.js';
import { withoutAws } from './isolation.js';
import type { Session } from './session.js';

interface AppRun {
  readonly command: string;
  readonly cwd: string;
  readonly outdir: string;
  readonly context: Wire;
  /** The stacks whose assets the app bundles as it goes. Without any, it may stay on as a `Bundler`. */
  readonly bundled: readonly string[];
  readonly signal?: AbortSignal;
}

/** Tells the constructs to ship `nodeModules` for this machine, and not for Lambda's. */
const RUNS_LOCALLY = 'sqs-once:runsLocally';
const LONGEST_LINE = 1000;

/** Resolves once the app has synthesised. */
export async function runApp(session: Session, run: AppRun): Promise<Bundler | undefined> {
  const { command, cwd, signal } = run;
  const { processes } = session;
  const socketFile = join(session.directory, randomUUID().slice(0, 8));
  const socketPath = process.platform === 'win32' ? join('\\\\?\\pipe', socketFile) : socketFile;
  const server = createServer().listen(socketPath);
  await once(server, 'listening');

  let kill = (): void => {};
  try {
    signal?.throwIfAborted();
    const env = environmentOf(session, run, socketPath);
    const child = processes.spawn(command, [], { cwd, env, shell: true, stdio: ['ignore', 'pipe', 'pipe'] });
    kill = () => processes.kill(child);
    signal?.addEventListener('abort', kill);
    const output: string[] = [];
    for (const stream of [child.stdout, child.stderr]) {
      // Node quotes the line that threw, which in CDK's minified code is a whole file.
      createInterface(stream as Readable).on('line', (line) => output.push(clip(line, LONGEST_LINE).trimEnd()));
    }
    const app: AppProcess = { cwd, kill, takeOutput: () => output.splice(0) };
    const ended = once(child, 'close').then(([status, signalName]) => {
      if (status === 0) return undefined;
      throw new BuildError(`The CDK app failed: "${command}" ended with ${signalName ?? `status ${status}`}.`, output);
    });
    return await Promise.race([ended, once(server, 'connection').then(([socket]) => Bundler.greet(app, socket))]);
  } finally {
    signal?.removeEventListener('abort', kill);
    server.close();
  }
}

function environmentOf(session: Session, { cwd, outdir, context, bundled }: AppRun, socket: string): NodeJS.ProcessEnv {
  // In a file, since cached lookups can outgrow an environment variable.
  const contextFile = join(session.directory, 'context.json');
  const metadata = { 'aws:cdk:enable-path-metadata': true, 'aws:cdk:enable-asset-metadata': true };
  writeFileSync(
    contextFile,
    JSON.stringify({ ...context, ...metadata, [RUNS_LOCALLY]: true, [BUNDLING_STACKS]: bundled }),
  );
  const preload = `--require ${JSON.stringify(session.processes.program('bundler.cjs'))}`;
  return {
    ...withoutAws(process.env),
    ...session.environment,
    ...(bundled.length === 0 && {
      NODE_OPTIONS: `${preload} ${process.env.NODE_OPTIONS ?? ''}`,
      [BUNDLER_SOCKET]: socket,
    }),
    PATH: [join(cwd, 'node_modules', '.bin'), process.env.PATH].join(delimiter),
    CDK_OUTDIR: outdir,
    CDK_DEFAULT_ACCOUNT: ACCOUNT,
    CDK_DEFAULT_REGION: REGION,
    CONTEXT_OVERFLOW_LOCATION_ENV: contextFile,
  };
}
