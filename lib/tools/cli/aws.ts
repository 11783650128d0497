import {
  type ClientConfig,
  type Consumer,
  contentsOf,
  type StackConsumer,
  type StackContents,
  sdkConfig,
} from '../operations/access.js';
import { regionOf } from '../operations/queue.js';

export interface AwsOptions extends Pick<ClientConfig, 'region' | 'profile' | 'endpoint'> {
  readonly stack?: readonly string[];
  readonly consumer?: string;
  readonly queue?: string;
  readonly table?: string;
}

const LOOPBACK_QUEUE = /^http:\/\/(?:127\.0\.0\.1|localhost|\[::1\]):\d+(?=\/)/;

/** A queue's URL or ARN gives its Region, and a local queue's URL its endpoint. */
export function clientConfigOf({ region, profile, endpoint, queue = '' }: AwsOptions): ClientConfig {
  return { region: region ?? regionOf(queue), profile, endpoint: endpoint ?? LOOPBACK_QUEUE.exec(queue)?.[0] };
}

export function tableOf({ queue, table }: AwsOptions): string | undefined {
  if (table && !queue) throw new Error('--table goes with --queue. A stack names its own store.');
  return table;
}

/** The consumers are narrowed to `--consumer`, if it is given. */
export async function readStacks(options: AwsOptions, alternative?: string): Promise<StackContents> {
  const { stack: names = [], consumer } = options;
  if (names.length === 0) throw new Error(`Name the target with --stack${alternative ? ` or ${alternative}` : ''}.`);
  const { CloudFormationClient, DescribeStacksCommand } = await import('@aws-sdk/client-cloudformation');
  const client = new CloudFormationClient(sdkConfig(clientConfigOf(options)));
  const replies = await Promise.all(
    [...new Set(names.map(stackNameOf))].map((StackName) =>
      client.send(new DescribeStacksCommand({ StackName })).catch((error: Error) => {
        if (!error.message.includes('does not exist')) throw error;
        throw new Error(`There is no stack ${StackName}. Check the name, --region and --profile.`);
      }),
    ),
  );
  const outputs = replies.flatMap(({ Stacks }) => Stacks?.[0]?.Outputs ?? []).map(({ OutputValue }) => OutputValue);
  const { consumers: all, producers, tableNames } = contentsOf(outputs);
  if (tableNames.length === 0) {
    throw new Error(`${names.join(', ')} has no sqs-once outputs. ${nameTheStack(alternative)}`);
  }
  const consumers = all.filter(({ name }) => consumer === undefined || name === consumer);
  if (consumer !== undefined && consumers.length === 0) {
    throw new Error(`There is no consumer ${consumer}. The stack has: ${namesOf(all)}.`);
  }
  return { consumers, producers, tableNames };
}

export async function readConsumer(options: AwsOptions, alternative?: string): Promise<StackConsumer> {
  const { consumers } = await readStacks(options, alternative);
  const [only] = consumers;
  if (only && consumers.length === 1) return only;
  if (!only) throw new Error(`That stack has no consumer. ${nameTheStack(alternative)}`);
  throw new Error(`Choose a consumer with --consumer: ${namesOf(consumers)}.`);
}

function nameTheStack(alternative: string | undefined): string {
  return `Name the stack with the consumer${alternative ? `, or ${alternative}` : ''}.`;
}

/** CDK names the stack at the path `Prod/Shop` "Prod-Shop". */
function stackNameOf(name: string): string {
  return name.startsWith('arn:') ? name : name.replaceAll('/', '-');
}

function namesOf(consumers: readonly Consumer[]): string {
  return consumers.map(({ name }) => name).join(', ') || 'none';
}
