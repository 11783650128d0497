import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import {
  CloudFormationClient,
  DeleteStackCommand,
  DescribeStacksCommand,
  waitUntilStackDeleteComplete,
} from '@aws-sdk/client-cloudformation';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { confirm, fail, interruptible, note, requireTerminal } from '../../lib/cli/terminal.js';
import { explain } from '../../lib/dead-letter/explain.js';
import { ROOT, Shop } from '../demo/shop.js';
import { runScenario } from './scenario.js';

const { values: options } = parseArgs({ options: { yes: { type: 'boolean' } } });
const stackName = `SqsOnceTest${randomBytes(4).toString('hex')}`;
// The first imports from the second, and so must go first.
const stackNames = [stackName, `${stackName}State`];
const cloudFormation = new CloudFormationClient();

async function main(): Promise<void> {
  if (!options.yes) requireTerminal();
  const region = await cloudFormation.config.region();
  const { Account, Arn } = await new STSClient().send(new GetCallerIdentityCommand());
  note(`Account ${Account}, Region ${region}, as ${Arn}`);
  note(`This deploys ${stackNames.join(' and ')}, runs the shop and deletes both. AWS charges for what they use.`);
  if (!options.yes) await confirm('Deploy to this account?');

  // Spelled out, so that the CDK command cannot choose another Region than the one shown.
  const env = { ...process.env, AWS_REGION: region };
  await interruptible(async (signal) => {
    try {
      await deploy(env, signal);
      const outputs = await readOutputs();
      const tableNames = JSON.parse(outputs.TableNames as string);
      const shop = new Shop({ stackName, outputs, tableNames, clientConfig: {}, env });
      // Long enough for a lost delivery to come round again.
      await runScenario(shop, note, { seconds: 600, everyMs: 2000, signal });
      note('Passed.', 'green');
    } catch (error) {
      fail(explain(error));
    }
    await remove();
  });
}

async function deploy(env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<void> {
  const output = mkdtempSync(join(tmpdir(), 'sqs-once-aws-'));
  const cdk = createRequire(import.meta.url).resolve('aws-cdk/bin/cdk');
  const app = ['--app', 'node --import tsx test/aws/app.ts', '--context', `stackName=${stackName}`, '--output', output];
  const words = [cdk, 'deploy', '--all', '--method=direct', '--require-approval=never', ...app];
  const child = spawn(process.execPath, words, { cwd: ROOT, env, stdio: ['ignore', 'inherit', 'inherit'] });
  // It must have ended before the stacks are deleted, or it could still create one.
  signal.addEventListener('abort', () => child.kill());
  const [status] = await once(child, 'exit');
  rmSync(output, { recursive: true, force: true, maxRetries: 3 });
  signal.throwIfAborted();
  if (status !== 0) throw new Error('cdk deploy failed; see above. A new account needs `npx cdk bootstrap` first.');
}

async function readOutputs(): Promise<Record<string, string>> {
  const { Stacks } = await cloudFormation.send(new DescribeStacksCommand({ StackName: stackName }));
  return Object.fromEntries((Stacks?.[0]?.Outputs ?? []).map(({ OutputKey, OutputValue }) => [OutputKey, OutputValue]));
}

/** CloudFormation takes the deletion of a stack that was never created as done. */
async function remove(): Promise<void> {
  for (const [index, StackName] of stackNames.entries()) {
    note(`Deleting ${StackName}`);
    try {
      await cloudFormation.send(new DeleteStackCommand({ StackName }));
      await waitUntilStackDeleteComplete({ client: cloudFormation, maxWaitTime: 1800, minDelay: 5 }, { StackName });
    } catch (error) {
      throw new Error(`Delete ${stackNames.slice(index).join(', then ')} by hand. ${explain(error)}`);
    }
  }
  note('Both stacks are gone, with their tables and queues.');
}

await main().catch((error) => fail(explain(error)));
