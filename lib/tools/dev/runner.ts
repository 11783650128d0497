import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ConsoleOptions, startConsole } from '../console/server.js';
import { type LocalAws, startLocalAws } from '../local/index.js';
import { contentsOf } from '../operations/access.js';
import { type Deployment, deploy } from './deploy.js';
import { startInvokeApi } from './invoke-api.js';
import { Processes } from './processes.js';
import { startSchedule } from './schedule.js';
import type { DevEvent, Session } from './session.js';
import { type AppOptions, synthesize } from './synthesize.js';
import { type App, Stack } from './template.js';

export interface DevOptions extends AppOptions {
  /** For the services. Lambda's Invoke and the console take the next two. Default: free ones. */
  readonly port?: number;
  /** Gives up starting. */
  readonly signal?: AbortSignal;
  onEvent(event: DevEvent): void;
}

export interface Dev extends Omit<Deployment, 'mappings'> {
  /** Advancing its clock also moves `Date.now()` in the functions, from their next invocation on. */
  readonly aws: LocalAws;
  /** Points a child process at this run. */
  readonly environment: Session['environment'];
  readonly lambdaEndpoint: string;
  readonly consoleUrl: string;
  /** By stack name. */
  readonly outputs: Readonly<Record<string, Record<string, string>>>;
  readonly notes: readonly string[];
  stop(): Promise<void>;
}

/** Synthesises a CDK app and runs what its templates say. */
export async function startDev({ port = 0, signal, onEvent, ...options }: DevOptions): Promise<Dev> {
  const cleanups: (() => unknown)[] = [];
  let stopping: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    stopping ??= (async () => {
      for (const cleanup of cleanups.toReversed()) await cleanup();
    })();
    return stopping;
  };

  try {
    const aws = await startLocalAws({ port });
    cleanups.push(aws.stop);
    const directory = realpathSync(mkdtempSync(join(tmpdir(), 'sqs-once-dev-')));
    cleanups.push(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
    const processes = new Processes(directory);
    cleanups.push(() => processes.stop());
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => processes.stop());

    const notes = new Set<string>();
    const environment = aws.env;
    // The invocations that stopping cuts short are no news.
    const report = (event: DevEvent): void => (stopping || signal?.aborted ? undefined : onEvent(event));
    const session: Session = { aws, directory, environment, processes, notes, report };

    const app: App = { endpoint: aws.endpoint, notes, stacks: [] };
    for (const { stackName, templateFullPath } of await synthesize(session, options)) {
      app.stacks.push(new Stack(app, stackName, templateFullPath));
    }
    const resources = app.stacks.flatMap((stack) => stack.resources());
    const { mappings, ...deployment } = await deploy(session, resources);
    const outputs = Object.fromEntries(app.stacks.map((stack) => [stack.name, stack.outputs()]));
    for (const [name, values] of Object.entries(outputs)) aws.registerStack(name, values);

    const lambda = await startInvokeApi(deployment.functions, port && port + 1);
    cleanups.push(lambda.stop);
    const page = await startConsole({
      ...consoleScope(outputs),
      clientConfig: aws.clientConfig,
      port: port && port + 2,
    });
    cleanups.push(page.stop);
    for (const { expression, fire } of deployment.schedules) cleanups.push(startSchedule(expression, fire));
    for (const mapping of mappings) {
      mapping.start();
      // Not awaited: it would wait for the invocations that are about to be killed.
      cleanups.push(() => void mapping.stop());
    }
    const addresses = { lambdaEndpoint: lambda.endpoint, consoleUrl: page.url };
    return { ...deployment, ...addresses, aws, environment, outputs, notes: [...notes], stop };
  } catch (error) {
    await stop();
    throw signal?.aborted ? signal.reason : error;
  }
}

function consoleScope(outputs: Dev['outputs']): Pick<ConsoleOptions, 'consumers' | 'stores'> {
  const { consumers, tableNames } = contentsOf(Object.values(outputs).flatMap(Object.values));
  return { consumers, stores: tableNames };
}
