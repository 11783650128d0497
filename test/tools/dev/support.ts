import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { startDev } from '../../../lib/tools/dev/runner.js';
import type { DevEvent } from '../../../lib/tools/dev/session.js';
import type { Wire } from '../../../lib/tools/local/index.js';

export const SOURCE = join(import.meta.dirname, '../../..');

export const ref = (Ref: string) => ({ Ref });
export const arn = (logicalId: string) => ({ 'Fn::GetAtt': [logicalId, 'Arn'] });
export const queue = (Properties = {}) => ({ Type: 'AWS::SQS::Queue', Properties });
export const allow = (Action: string | string[], Resource: unknown = '*') => ({ Effect: 'Allow', Action, Resource });

export const role = (...Statement: object[]) => ({
  Type: 'AWS::IAM::Role',
  Properties: { Policies: [{ PolicyDocument: { Statement } }] },
});

/** `handler` is source text. The role is the resource `Role`. */
export const lambda = (handler: string, properties = {}) => ({
  Type: 'AWS::Lambda::Function',
  Properties: {
    Runtime: 'nodejs24.x',
    Handler: 'index.handler',
    Role: arn('Role'),
    Timeout: 30,
    Code: { ZipFile: `exports.handler = ${handler}` },
    ...properties,
  },
});

export const mapping = (queueId: string, functionId: string, properties = {}) => ({
  Type: 'AWS::Lambda::EventSourceMapping',
  Properties: { EventSourceArn: arn(queueId), FunctionName: ref(functionId), ...properties },
});

export function directoryWith(files: Record<string, string | object>): string {
  const directory = mkdtempSync(join(tmpdir(), 'sqs-once-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    save(directory, name, content);
  }
  return directory;
}

export function save(directory: string, name: string, content: string | object): void {
  mkdirSync(dirname(join(directory, name)), { recursive: true });
  writeFileSync(join(directory, name), typeof content === 'string' ? content : JSON.stringify(content));
}

/** A user's project, with this checkout's packages. Its files import sqs-once from `SOURCE`. */
export function projectWith(files: Record<string, string | object>): string {
  const cdkJson = { app: 'node --import tsx app.ts' };
  const directory = directoryWith({ 'package.json': { type: 'module' }, 'cdk.json': cdkJson, ...files });
  symlinkSync(join(SOURCE, 'node_modules'), join(directory, 'node_modules'));
  return directory;
}

/** What `cdk synth` would write for these templates, without the seconds that CDK takes. Each depends on the last. */
export function assemblyOf(templates: Record<string, Wire>, files = {}): string {
  const names = Object.keys(templates);
  const artifacts = names.map((name, index) => [
    name,
    {
      type: 'aws:cloudformation:stack',
      environment: 'aws://unknown-account/unknown-region',
      properties: { templateFile: name },
      dependencies: names.slice(0, index).slice(-1),
    },
  ]);
  const manifest = { version: '36.0.0', artifacts: Object.fromEntries(artifacts) };
  return directoryWith({ 'manifest.json': manifest, ...templates, ...files });
}

export async function run(app: string, options = {}) {
  const events: DevEvent[] = [];
  const dev = await startDev({ app, onEvent: (event) => events.push(event), ...options });
  onTestFinished(dev.stop);
  const urlOf = (name: string) => `${dev.aws.endpoint}/000000000000/${name}`;
  return {
    ...dev,
    events,
    /** Makes a change, and resolves to the events up to the one that ends its reload. */
    async reload(change: () => void, last: object = { type: 'reloaded', source: 'cdk' }) {
      const from = events.length;
      change();
      await expect
        .poll(() => events.slice(from), { ...PATIENTLY, timeout: 150_000 })
        .toContainEqual(expect.objectContaining(last));
      return events.slice(from);
    },
    outcomes: () => events.flatMap((event) => (event.type === 'outcome' ? event.outcome.outcome : [])),
    invoke: async (name: string, event = {}) => JSON.parse((await dev.functions.get(name)?.invoke(event)) ?? ''),
    send: (name: string, MessageBody: string) =>
      dev.aws.call('sqs', 'SendMessage', { QueueUrl: urlOf(name), MessageBody }),
    bodiesIn: (name: string) => dev.aws.peek(urlOf(name)).map(({ Body }) => Body),
    logs: () => events.flatMap((event) => (event.type === 'log' ? event.line : [])),
  };
}

export const runResources = (Resources: Wire) => run(assemblyOf({ App: { Resources } }));

export const PATIENTLY = { timeout: 30_000, interval: 20 };

/** A process that has ended counts as gone even if, in a container without init, nobody has collected it. */
export function isRunning(pid: number): boolean {
  const { stdout, error } = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  if (error) throw error;
  return /^\s*[^Z\s]/.test(stdout);
}
