import { createHash } from 'node:crypto';

const distinct = (at) => at;
const oneItem = () => 0;
const scattered = (at, round) => createHash('sha256').update(`${round}/${at}`).digest().readUInt32BE() % 1000;

/** `most` bounds what one message may cost; `speedup` is the least against Powertools. */
export const WORKLOADS = [
  { name: '10 distinct items', size: 10, account: distinct, most: { requests: 1.1, writeUnits: 4 }, speedup: 1.6 },
  { name: '100 distinct items', size: 100, account: distinct, most: { requests: 1.01, writeUnits: 4 }, speedup: 2.5 },
  {
    name: '100 distinct, `pack`',
    size: 100,
    account: distinct,
    pack: true,
    most: { requests: 0.04, writeUnits: 4 },
    speedup: 7,
  },
  {
    name: '100 `tx.add`s on one item',
    size: 100,
    account: oneItem,
    most: { requests: 0.05, writeUnits: 2.1 },
    speedup: 6,
  },
  {
    name: '100 known duplicates',
    size: 100,
    account: distinct,
    known: true,
    most: { requests: 0.01, writeUnits: 0 },
    speedup: 10,
  },
  {
    name: '5 × 100 at once, over 1,000 items',
    size: 100,
    invocations: 5,
    account: scattered,
    most: { writeUnits: 4.3 },
  },
  {
    name: '100 read-modify-writes on one item',
    size: 100,
    account: oneItem,
    write: 'readModifyWrite',
    most: { writeUnits: 4, cancelled: 0 },
  },
];

export const context = { awsRequestId: 'bench', getRemainingTimeInMillis: () => 120_000 };

export function eventOf({ size, account = distinct }, round, invocation = 0) {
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
    };
  });
  return { Records };
}

export const askStub = async (path) =>
  (await fetch(`${process.env.AWS_ENDPOINT_URL}/${path}`, { method: 'POST' })).json();

/** One round of a workload on an empty stub. Counts are for one message; times, in ms, for the round. */
export async function measure(handler, workload, round) {
  const { size, invocations = 1, known } = workload;
  const events = Array.from({ length: invocations }, (_, invocation) => eventOf(workload, round, invocation));
  await askStub('clear');
  if (known) {
    await handler(events[0], context);
    await askStub('tally');
  }
  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  const responses = await Promise.all(events.map((event) => handler(event, context)));
  const [wallMs, { user, system }] = [performance.now() - start, process.cpuUsage(cpuBefore)];

  const { credited, ...counts } = await askStub('tally');
  const messages = size * invocations;
  const failed = responses.flatMap(({ batchItemFailures }) => batchItemFailures).length;
  if (credited !== (known ? 0 : messages - failed))
    throw new Error(`${workload.name}: ${failed} failed, yet ${credited} were applied`);
  const perMessage = Object.entries({ ...counts, failed }).map(([name, count]) => [name, count / messages]);
  return { ...Object.fromEntries(perMessage), wallMs, cpuMs: (user + system) / 1000 };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
