import { ServiceError } from '../errors.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { lowest } from './heap.js';
import { describeMessage, type Message } from './message.js';
import { append, discard, isHidden, messageAt, nextVisibleAt, type Queue, update } from './queue.js';
import { findQueue, queueAt, redrivePolicyOf } from './queue-operations.js';
import { checkBatch, integerIn, invalidValue, missing, runBatch } from './rules.js';
import { anyHead, batchSize, comesAgain, isFalselyEmpty, roomInFlight } from './untidy.js';

const MAX_VISIBILITY_SECONDS = 43_200;

export const receiveOperations: Operations = {
  async ReceiveMessage(world, input, signal) {
    const { clock } = world;
    const { attributes } = findQueue(world, input.QueueUrl);
    const setting = (name: string, fallback: unknown, min: number, max: number): number =>
      integerIn(name, input[name] ?? Number(fallback), min, max);
    const limit = setting('MaxNumberOfMessages', 1, 1, 10);
    const visibilitySeconds = setting('VisibilityTimeout', attributes.VisibilityTimeout, 0, MAX_VISIBILITY_SECONDS);
    const waitSeconds = setting('WaitTimeSeconds', attributes.ReceiveMessageWaitTimeSeconds, 0, 20);
    const deadline = clock.now() + waitSeconds * 1000;

    while (!signal?.aborted) {
      const queue = findQueue(world, input.QueueUrl);
      const isFull = roomInFlight(queue) <= 0;
      if (isFull && waitSeconds === 0 && !queue.fifo) {
        throw new ServiceError('OverLimit', 'The queue has as many messages in flight as it may.', { status: 403 });
      }
      if (isFalselyEmpty(queue, waitSeconds > 0)) break;
      const messages = take(world, queue, { limit, visibilitySeconds });
      if (messages.length > 0) return { Messages: messages.map((message) => present(queue, message, input)) };
      if (clock.now() >= deadline || clock.stopped) break;
      const visibleAt = isFull ? undefined : nextVisibleAt(queue, clock.now());
      await clock.sleepUntil(Math.min(deadline, visibleAt ?? deadline), queue.name, signal);
    }
    return {};
  },

  DeleteMessage: (world, input) => deleteMessage(world, findQueue(world, input.QueueUrl), input),
  DeleteMessageBatch: batchOf(deleteMessage),
  ChangeMessageVisibility: (world, input) => changeVisibility(world, findQueue(world, input.QueueUrl), input),
  ChangeMessageVisibilityBatch: batchOf(changeVisibility),
};

function batchOf(run: (world: World, queue: Queue, entry: Wire) => Wire): Operations[string] {
  return (world, { QueueUrl, Entries }) => {
    const queue = findQueue(world, QueueUrl);
    checkBatch(Entries);
    return runBatch(Entries, (entry) => run(world, queue, entry));
  };
}

interface TakeOptions {
  limit: number;
  visibilitySeconds: number;
  /** The receive ends before the first message that does not fit, which stays as it was. */
  fits?: (message: Message) => boolean;
}

/** Receives messages, and on the way moves those that are out of receives to the dead-letter queue. */
export function take(world: World, queue: Queue, { limit, visibilitySeconds, fits }: TakeOptions): Message[] {
  const now = world.clock.now();
  const policy = redrivePolicyOf(queue);
  const deadLetterQueue = policy && queueAt(world, policy.deadLetterTargetArn);
  const taken: Message[] = [];
  let follower: Message | undefined;
  for (const size = batchSize(queue, limit); taken.length < size; ) {
    const message =
      follower && !isHidden(queue, follower)
        ? follower
        : messageAt(queue, anyHead(queue) ?? lowest(queue.visibleHeads));
    if (!message) break;
    follower = messageAt(queue, message.next);
    if (deadLetterQueue && message.receiveCount >= policy.maxReceiveCount) {
      moveToDeadLetterQueue(world, queue, message, deadLetterQueue);
      continue;
    }
    if (fits && !fits(message)) break;
    const receive = { receiveCount: message.receiveCount + 1, firstReceivedAt: message.firstReceivedAt ?? now };
    // Hidden until the receive is over, or a timeout of 0 would put it in the batch twice.
    update(queue, message, { ...receive, receivedAt: now, visibleAt: Infinity }, now);
    taken.push(message);
  }
  for (const message of taken) {
    update(queue, message, { visibleAt: comesAgain(queue) ? now : now + visibilitySeconds * 1000 }, now);
  }
  return taken;
}

function moveToDeadLetterQueue(world: World, source: Queue, message: Message, target: Queue): void {
  const now = world.clock.now();
  discard(source, message, now);
  const moved = {
    ...message,
    ...(target.fifo && { sentAt: now, deduplicationId: message.id }),
    serial: world.nextSerial(),
    visibleAt: now,
    receivedAt: undefined,
    sourceQueueArn: source.arn,
  };
  append(target, moved, now);
  world.clock.wake(target.name);
}

function present(queue: Queue, message: Message, input: Wire): Wire {
  const systemNames: string[] = [...(input.MessageSystemAttributeNames ?? []), ...(input.AttributeNames ?? [])];
  const names: string[] = input.MessageAttributeNames ?? [];
  const isWanted = (name: string): boolean =>
    names.some(
      (wanted) =>
        ['All', '.*', '*', name].includes(wanted) || (wanted.endsWith('.*') && name.startsWith(wanted.slice(0, -2))),
    );
  const attributes = Object.entries(message.attributes).filter(([name]) => isWanted(name));
  const described = describeMessage(message, Object.fromEntries(attributes));
  const system = Object.entries(described.Attributes).filter(
    ([name]) => systemNames.includes('All') || systemNames.includes(name),
  );
  return {
    ...described,
    ReceiptHandle: receiptHandleOf(queue, message),
    Attributes: system.length > 0 ? Object.fromEntries(system) : undefined,
  };
}

export function receiptHandleOf(queue: Queue, { serial, receiveCount }: Message): string {
  return Buffer.from(`${queue.name} ${serial} ${receiveCount}`).toString('base64');
}

/** The message that a handle was issued for, if it is still there, and whether it has been received since. */
function redeem(queue: Queue, handle: string | undefined): { message: Message | undefined; isLatest: boolean } {
  if (!handle) throw missing('ReceiptHandle');
  const [, name, serial, receiveCount] = /^(\S+) (\d+) (\d+)$/.exec(Buffer.from(handle, 'base64').toString()) ?? [];
  if (name !== queue.name) {
    const message = `The input receipt handle "${handle}" is not a valid receipt handle for this queue.`;
    throw new ServiceError('ReceiptHandleIsInvalid', message, { status: 404 });
  }
  const message = queue.messages.get(Number(serial));
  const isLatest = message?.receiveCount === Number(receiveCount);
  if (message && queue.fifo && !(isLatest && isHidden(queue, message))) {
    throw invalidValue(
      `Value ${handle} for parameter ReceiptHandle is invalid. Reason: The receipt handle has expired.`,
    );
  }
  return { message, isLatest };
}

/** Returns whether it deleted anything: an outdated handle of a standard queue succeeds and does not. */
export function deleteByHandle(world: World, queue: Queue, handle: string): boolean {
  const { message, isLatest } = redeem(queue, handle);
  if (!message || !isLatest) return false;
  const now = world.clock.now();
  if (comesAgain(queue)) update(queue, message, { visibleAt: now }, now);
  else discard(queue, message, now);
  if (queue.fifo) world.clock.wake(queue.name);
  return true;
}

function deleteMessage(world: World, queue: Queue, { ReceiptHandle }: Wire): Wire {
  deleteByHandle(world, queue, ReceiptHandle);
  return {};
}

function changeVisibility(world: World, queue: Queue, { ReceiptHandle, VisibilityTimeout }: Wire): Wire {
  const now = world.clock.now();
  const seconds = integerIn('VisibilityTimeout', VisibilityTimeout, 0, MAX_VISIBILITY_SECONDS);
  const { message, isLatest } = redeem(queue, ReceiptHandle);
  if (!message) {
    throw invalidValue(
      `Value ${ReceiptHandle} for parameter ReceiptHandle is invalid. Reason: Message does not exist or is not available for visibility timeout change.`,
    );
  }
  if (!isLatest) throw new ServiceError('MessageNotInflight', 'The message has been received again since.');
  const visibleAt = now + seconds * 1000;
  if (visibleAt > (message.receivedAt ?? now) + MAX_VISIBILITY_SECONDS * 1000) {
    throw invalidValue(
      `Value ${seconds} for parameter VisibilityTimeout is invalid. Reason: Total VisibilityTimeout for the message is beyond the limit [${MAX_VISIBILITY_SECONDS} seconds].`,
    );
  }
  update(queue, message, { visibleAt }, now);
  world.clock.wake(queue.name);
  return {};
}
