import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { CloudAssembly, type CloudFormationStackArtifact, SynthesisMessageLevel } from 'aws-cdk-lib/cx-api';
import { clip } from '../../support/errors.js';
import { ACCOUNT, REGION } from '../local/identity.js';
import type { Wire } from '../local/index.js';
import { withoutAws } from './isolation.js';
import type { Session } from './session.js';

export interface AppOptions {
  /** The directory of cdk.json. Default: the current one. */
  readonly cwd?: string;
  /** A command, or a directory that `cdk synth` wrote. Default: `app` in cdk.json. */
  readonly app?: string;
  readonly context?: Readonly<Record<string, string>>;
  /** These stacks and those that they depend on. Default: all. */
  readonly stacks?: readonly string[];
}

const LONGEST_LINE = 1000;

/** Runs the app as the CDK command would, but looks nothing up in an account. */
export async function synthesize(session: Session, options: AppOptions): Promise<CloudFormationStackArtifact[]> {
  const cwd = resolve(options.cwd ?? '.');
  const settings = readJson(join(cwd, 'cdk.json'));
  const app = options.app ?? settings.app;
  if (!app) throw new Error(`There is no cdk.json with an "app" in ${cwd}. Run this beside one, or pass --app.`);

  const outdir = join(session.directory, 'cdk.out');
  if (existsSync(resolve(cwd, app, 'manifest.json'))) {
    cpSync(resolve(cwd, app), outdir, { recursive: true });
  } else {
    const context = { ...readJson(join(cwd, 'cdk.context.json')), ...settings.context, ...options.context };
    await runApp(session, settings.build ? `${settings.build} && ${app}` : app, { cwd, outdir, context });
    if (!existsSync(join(outdir, 'manifest.json'))) throw new Error(`"${app}" ran, but synthesised no CDK app.`);
  }

  const assembly = new CloudAssembly(outdir, { skipVersionCheck: true });
  for (const { key } of assembly.manifest.missing ?? []) session.notes.add(`The lookup ${key} got CDK's dummy value.`);
  const stacks = select(assembly.stacksRecursively, options.stacks);
  const errors = stacks
    .flatMap(({ messages }) => messages)
    .filter(({ level }) => level === SynthesisMessageLevel.ERROR);
  if (errors.length > 0) throw new Error(errors.map(({ id, entry }) => `${id}: ${entry.data}`).join(' '));
  return stacks;
}

async function runApp(
  session: Session,
  command: string,
  { cwd, outdir, context }: { cwd: string; outdir: string; context: Wire },
): Promise<void> {
  // In a file, since cached lookups can outgrow an environment variable.
  const contextFile = join(session.directory, 'context.json');
  writeFileSync(
    contextFile,
    JSON.stringify({ ...context, 'aws:cdk:enable-path-metadata': true, 'aws:cdk:enable-asset-metadata': true }),
  );
  const child = session.processes.spawn(command, [], {
    cwd,
    shell: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    env: {
      ...withoutAws(process.env),
      ...session.environment,
      PATH: [join(cwd, 'node_modules', '.bin'), process.env.PATH].join(delimiter),
      CDK_OUTDIR: outdir,
      CDK_DEFAULT_ACCOUNT: ACCOUNT,
      CDK_DEFAULT_REGION: REGION,
      CONTEXT_OVERFLOW_LOCATION_ENV: contextFile,
    },
  });
  const output: string[] = [];
  for (const stream of [child.stdout, child.stderr]) {
    createInterface(stream as Readable).on('line', (line) => output.push(line));
  }
  const [status, signal] = await once(child, 'close');
  if (status === 0) return;
  // Node quotes the line that threw, which in CDK's minified code is a whole file.
  for (const line of output) session.report({ type: 'log', source: 'cdk', line: clip(line, LONGEST_LINE).trimEnd() });
  throw new Error(`The CDK app failed: "${command}" ended with ${signal ?? `status ${status}`}.`);
}

function select(all: CloudFormationStackArtifact[], names: readonly string[] = []): CloudFormationStackArtifact[] {
  if (all.length === 0) throw new Error('The CDK app has no stack.');
  if (names.length === 0) return all;
  const chosen = new Set(
    names.map((name) => {
      const stack = all.find(({ stackName, hierarchicalId }) => name === stackName || name === hierarchicalId);
      if (stack) return stack;
      throw new Error(`The app has no stack "${name}". It has: ${all.map(({ stackName }) => stackName).join(', ')}.`);
    }),
  );
  // A set's iterator also visits what is added on the way.
  for (const { dependencies } of chosen) for (const stack of all) if (dependencies.includes(stack)) chosen.add(stack);
  return all.filter((stack) => chosen.has(stack));
}

function readJson(path: string): Wire {
  if (!existsSync(path)) return {};
  try {
    return { ...JSON.parse(new TextDecoder().decode(readFileSync(path))) };
  } catch (error) {
    throw new Error(`${path} is not JSON in UTF-8: ${(error as Error).message}`);
  }
}
