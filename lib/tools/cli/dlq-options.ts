import { SQSClient } from '@aws-sdk/client-sqs';
import { type Allowances, type Consumer, type DlqAccess, dlqAccess, sdkConfig } from '../operations/access.js';
import { queueUrlOf } from '../operations/queue.js';
import type { Remark } from '../operations/result.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import { requeuedText, STOPPING } from '../operations/text.js';
import { type AwsOptions, clientConfigOf, readConsumer, tableOf } from './aws.js';
import { fail, interruptible, note, progress } from './terminal.js';

export interface DlqOptions
  extends AwsOptions,
    Pick<Selection, 'reason' | 'group' | 'match' | 'since'>,
    Pick<ScanOptions, 'wholeGroups'> {
  readonly id?: readonly string[];
  readonly ignoreRedrivePolicy?: boolean;
  readonly payloadBucket?: readonly string[];
  readonly json?: boolean;
  readonly output?: string;
}

const SLOW_STOP_MS = 1000;

export async function openDlq(options: DlqOptions, consumer?: Consumer): Promise<DlqAccess> {
  return dlqAccess(clientConfigOf(options), consumer ?? (await consumerOf(options)), allowancesOf(options));
}

export async function consumerOf(options: DlqOptions): Promise<Consumer> {
  const { queue } = options;
  const tableName = tableOf(options);
  if (!queue) return readConsumer(options, '--queue');
  const deadLetterQueueUrl = await queueUrlOf(new SQSClient(sdkConfig(clientConfigOf(options))), queue);
  return { name: queue.replace(/.*[/:]/, ''), deadLetterQueueUrl, tableName };
}

export function allowancesOf({ ignoreRedrivePolicy, payloadBucket }: DlqOptions): Allowances {
  return { ignoreRedrivePolicy, payloadBuckets: payloadBucket };
}

export function selectionOf({ id, reason, group, match, since }: DlqOptions): Selection {
  // An unset shell variable or a blank line of a file must not select everything.
  if (match?.trim() === '') throw new Error('--match is empty.');
  return { ids: id, reason, group, match, since };
}

/** Runs a scan with a progress line, and with Ctrl-C putting the messages back. */
export function scanning<T>(
  verb: string,
  { wholeGroups }: DlqOptions,
  work: (options: ScanOptions) => Promise<T>,
): Promise<T> {
  const onProgress: ScanOptions['onProgress'] = (read, depth, requeued) =>
    progress(`${verb}: ${read} of about ${depth}${requeuedText(requeued)}`);
  return interruptible((signal) => {
    let slowStop: NodeJS.Timeout | undefined;
    signal.addEventListener('abort', () => {
      if (process.stderr.isTTY) slowStop = setTimeout(() => note(STOPPING), SLOW_STOP_MS).unref();
    });
    return work({ signal, wholeGroups, onProgress }).finally(() => clearTimeout(slowStop));
  });
}

/** Unfinished work sets the exit status. */
export function report(remarks: readonly Remark[]): void {
  for (const { text, incomplete } of remarks) (incomplete ? fail : note)(text);
}
