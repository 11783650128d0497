import { createHash } from 'node:crypto';
import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import type { Tally } from './stub.js';

export type BatchHandler = (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>;
export type Write = 'add' | 'readModifyWrite';

export interface Payment {
  readonly id: string;
  readonly account: string;
  readonly cents: number;
}

/** Each is for one message. */
export type Counts = Record<'requests' | 'writeUnits' | 'readUnits' | 'cancelled' | 'failed', number>;

/** The times are for the whole round. */
export interface Measurement extends Counts {
  readonly wallMs: number;
  readonly cpuMs: number;
}

export interface Workload {
  readonly name: string;
  /** Messages in a batch. */
  readonly size: number;
  /** Batches at once. Default 1. */
  readonly invocations?: number;
  /** Chooses the account of the message at this position. Default: each has its own. */
  readonly account?: (at: number, round: number) => number;
  /** Default `add`. */
  readonly write?: Write;
  readonly pack?: boolean;
  /** Every message has been handled once before. */
  readonly known?: boolean;
  /** A round can take seconds, so fewer are run. */
  readonly slow?: boolean;
  /** The most that one message may cost with sqs-once. */
  readonly most?: Partial<Counts>;
}

const distinct = (at: number): number => at;
const oneItem = (): number => 0;
const scattered = (at: number, round: number): number =>
  createHash('sha256').update(`${round}/${at}`).digest().readUInt32BE() % 1000;

export const WORKLOADS: readonly Workload[] = [
  { name: '10 distinct items', size: 10, account: distinct, most: { requests: 1.1, writeUnits: 4 } },
  { name: '100 distinct items', size: 100, account: distinct, most: { requests: 1.01, writeUnits: 4 } },
  {
    name: '100 distinct, `pack`',
    size: 100,
    account: distinct,
    pack: true,
    most: { requests: 0.04, writeUnits: 4 },
  },
  {
    name: '100 `tx.add`s on one item',
    size: 100,
    account: oneItem,
    most: { requests: 0.05, writeUnits: 2.1 },
  },
  {
    name: '100 known duplicates',
    size: 100,
    account: distinct,
    known: true,
    most: { requests: 0.01, writeUnits: 0 },
  },
  {
    name: '5 × 100 at once, over 1,000 items',
    size: 100,
    invocations: 5,
    account: scattered,
    slow: true,
    most: { writeUnits: 4.3 },
  },
  {
    name: '100 read-modify-writes on one item',
    size: 100,
    account: oneItem,
    write: 'readModifyWrite',
    slow: true,
    most: { writeUnits: 4, cancelled: 0 },
  },
];

export const context = { awsRequestId: 'bench', getRemainingTimeInMillis: () => 120_000 } as Context;

export function eventOf(
  { size, account = distinct }: Pick<Workload, 'size' | 'account'>,
  round: number,
  invocation = 0,
): SQSEvent {
  const Records = Array.from({ length: size }, (_, offset) => {
    const at = invocation * size + offset;
    return {
      messageId: `message-${at}`,
      receiptHandle: `handle-${at}`,
      body: JSON.stringify({
        id: `payment-${round}-${at}`,
        account: `account-${account(at, round)}`,
        cents: 1,
        currency: 'EUR',
      }),
      attributes: { ApproximateReceiveCount: '1', SentTimestamp: String(Date.now()) },
      messageAttributes: {},
      eventSource: 'aws:sqs',
      eventSourceARN: 'arn:aws:sqs:us-east-1:000000000000:payments',
    } as SQSRecord;
  });
  return { Records };
}

export async function askStub(path: 'tally' | 'clear'): Promise<Tally> {
  const response = await fetch(`${process.env.AWS_ENDPOINT_URL}/${path}`, { method: 'POST' });
  return (await response.json()) as Tally;
}

/** Runs one round of a workload on an empty stub. */
export async function measure(handler: BatchHandler, workload: Workload, round: number): Promise<Measurement> {
  const { size, invocations = 1, known } = workload;
  const events = Array.from({ length: invocations }, (_, invocation) => eventOf(workload, round, invocation));
  await askStub('clear');
  if (known) {
    for (const event of events) await handler(event, context);
    await askStub('tally');
  }
  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  const responses = await Promise.all(events.map((event) => handler(event, context)));
  const [wallMs, { user, system }] = [performance.now() - start, process.cpuUsage(cpuBefore)];

  const { credited, requests, writeUnits, readUnits, cancelled } = await askStub('tally');
  const messages = size * invocations;
  const failed = responses.flatMap(({ batchItemFailures }) => batchItemFailures).length;
  if (credited !== (known ? 0 : messages - failed))
    throw new Error(`${workload.name}: ${failed} failed, yet ${credited} were applied`);
  return {
    requests: requests / messages,
    writeUnits: writeUnits / messages,
    readUnits: readUnits / messages,
    cancelled: cancelled / messages,
    failed: failed / messages,
    wallMs,
    cpuMs: (user + system) / 1000,
  };
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}
