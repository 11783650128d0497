import { paginateListDeadLetterSourceQueues } from '@aws-sdk/client-sqs';
import { sourceDigestOf } from '../../keeper/arrival.js';
import type { DeadLetter } from '../../keeper/letter.js';
import type { Sourced } from '../../keeper/versions.js';
import type { Consumer, DlqAccess } from './access.js';
import { OperationError, Unsendable } from './problems.js';
import { type Queue, queueUrlOf, readQueue } from './queue.js';

export interface Destination {
  readonly queue: Queue;
  /** Whether its consumer is the one that the letter failed in. Keys are per consumer, so no other knows what was done. */
  readonly isHome: boolean;
}

export type DestinationOf = (letter: DeadLetter) => Promise<Destination>;

/**
 * Finds where each dead letter goes. A message may name any queue, and we act with the operator's rights,
 * so it only chooses among the queues that the stack or SQS says feed this DLQ.
 */
export async function destinations(
  { sqs, consumer }: DlqAccess,
  dlq: Queue,
  to: string | undefined,
): Promise<DestinationOf> {
  const named = to === undefined ? undefined : await readQueue(sqs, await queueUrlOf(sqs, to));
  if (named?.arn === dlq.arn) {
    throw new OperationError({ text: `${dlq.name} is the DLQ itself.`, cause: 'destination-is-dlq' });
  }
  const urls = new Map<string, string>();
  for await (const page of paginateListDeadLetterSourceQueues({ client: sqs, pageSize: 1000 }, { QueueUrl: dlq.url })) {
    for (const url of page.queueUrls ?? []) urls.set(arnBeside(dlq, url), url);
  }
  if (consumer.queueUrl) urls.set(arnBeside(dlq, consumer.queueUrl), consumer.queueUrl);
  const [onlySource] = urls.size === 1 ? urls.keys() : [];
  const queues = new Map<string, Promise<Queue>>();

  return async (letter) => {
    const { sourceDigest } = letter;
    const claimedSource = sourceDigest
      ? ([...urls.keys()].find((arn) => sourceDigestOf(arn) === sourceDigest) ?? 'a queue')
      : letter.claimedSource;
    const url = urls.get(claimedSource ?? onlySource ?? '');
    if (named) {
      // A letter that names no consumer, and no queue that still feeds this DLQ, may belong to any queue that does.
      const isHeir = !letter.failure && !url && urls.has(named.arn);
      const sourced = { ...letter, claimedSource: claimedSource ?? onlySource };
      return { queue: named, isHome: isHeir || isHomeOf(sourced, named, consumer) };
    }
    if (!url) {
      throw new Unsendable(
        claimedSource === undefined
          ? `It names no source, and ${urls.size} queues feed this DLQ.`
          : `It names ${claimedSource}, which does not feed this DLQ.`,
        'source-unconfirmed',
      );
    }
    const queue = queues.get(url) ?? readQueue(sqs, url);
    queues.set(url, queue);
    return { queue: await queue, isHome: true };
  };
}

/** True of a letter that names no source, since only the operator can say where that belongs. */
export function isHomeOf({ failure, claimedSource, sourceDigest }: Sourced, queue: Queue, consumer: Consumer): boolean {
  const source = claimedSource ?? failure?.sourceQueue;
  if (sourceDigest ? sourceDigest === sourceDigestOf(queue.arn) : (source ?? queue.arn) === queue.arn) return true;
  // A consumer keeps its keys when its queue is replaced.
  const isConsumersQueue = consumer.queueUrl?.endsWith(`/${queue.arn.split(':').slice(-2).join('/')}`) === true;
  return isConsumersQueue && failure?.consumer === consumer.name && failure.store.tableName === consumer.tableName;
}

/** A queue shares its DLQ's account and Region. */
function arnBeside(dlq: Queue, url: string): string {
  return dlq.arn.slice(0, -dlq.name.length) + url.slice(url.lastIndexOf('/') + 1);
}
