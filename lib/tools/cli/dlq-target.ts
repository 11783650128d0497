import { setFlagsFromString } from 'node:v8';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import { Store } from '../../store/store.js';
import { queueUrlOf } from '../operations/queue.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import type { Remark } from '../operations/tally.js';
import { type Consumer, sdkConfig, type Target } from '../operations/target.js';
import { type AwsOptions, clientConfigOf, readConsumer } from './aws.js';
import { fail, interruptible, note, progress } from './terminal.js';

export interface DlqOptions extends AwsOptions, Pick<Selection, 'reason' | 'match' | 'since'> {
  readonly id?: readonly string[];
  readonly ignoreRedrivePolicy?: boolean;
  readonly json?: boolean;
  readonly output?: string;
}

export async function openTarget(options: DlqOptions): Promise<Target> {
  const { queue, table, ignoreRedrivePolicy } = options;
  if (table && !queue) throw new Error('--table goes with --queue. A stack names its own store.');
  const config = clientConfigOf(options);
  const sqs = new SQSClient(sdkConfig(config));
  const consumer: Consumer = queue
    ? { name: queue.replace(/.*[/:]/, ''), deadLetterQueueUrl: await queueUrlOf(sqs, queue), tableName: table }
    : await readConsumer(options);
  const store = consumer.tableName ? new Store(new DynamoDBClient(sdkConfig(config)), consumer.tableName) : undefined;
  return { sqs, consumer, store, ignoreRedrivePolicy };
}

export function selectionOf({ id, reason, match, since }: DlqOptions): Selection {
  // An unset shell variable must not select everything.
  if (match === '') throw new Error('--match is empty.');
  return { ids: id, reason, match, since };
}

/** Runs a scan with a progress line, and with Ctrl-C putting the messages back. */
export function scanning<T>(verb: string, work: (options: ScanOptions) => Promise<T>): Promise<T> {
  // A scan keeps little and discards much. Left alone, V8 lets the heap grow to several times what is in use.
  setFlagsFromString('--semi-space-growth-factor=1 --heap-growing-percent=30');
  return interruptible((signal) =>
    work({ signal, onProgress: (read, depth) => progress(`${verb}: ${read} of about ${depth}`) }),
  );
}

/** A problem sets the exit status. */
export function report(remarks: readonly Remark[]): void {
  for (const { text, problem } of remarks) (problem ? fail : note)(text);
}
