import type { Wire } from '../types.js';
import { createHeap, type Heap, insert, lowest, remove } from './heap.js';
import type { Message } from './message.js';

/**
 * A receive starts at a visible head: the oldest message of a FIFO group, or any message of a standard queue. From
 * there it follows the group until it meets a hidden message. That one rule gives all of SQS's group locking.
 */
export interface Queue {
  name: string;
  arn: string;
  fifo: boolean;
  attributes: Record<string, string>;
  messages: Map<number, Message>;
  /** By age. */
  visibleHeads: Heap;
  /** By the time they show again, as is `hidden`. */
  hiddenHeads: Heap;
  hidden: Heap;
  /** Every message, by the start of its retention. */
  retained: Heap;
  /** How many of `hidden` are delayed, not in flight. */
  delayed: number;
  groupTails: Map<string | undefined, number>;
  accepted: Map<string, { expiresAt: number; reply: Wire }>;
  untidy?: Untidy;
}

export interface Counts {
  visible: number;
  inFlight: number;
  delayed: number;
}

/** The state of a queue's untidy mode. */
interface Untidy {
  seed: number;
  rolls: number;
  inFlightLimit: number;
  emptyInARow: number;
  /** What `GetQueueAttributes` says, and until when. */
  counts: Counts;
  countsEndAt: number;
}

export function emptyQueue(identity: Pick<Queue, 'name' | 'arn' | 'fifo' | 'attributes' | 'accepted'>): Queue {
  return {
    ...identity,
    messages: new Map(),
    visibleHeads: createHeap(),
    hiddenHeads: createHeap(),
    hidden: createHeap(),
    retained: createHeap(),
    delayed: 0,
    groupTails: new Map(),
  };
}

export function messageAt(queue: Queue, serial: number | undefined): Message | undefined {
  return serial === undefined ? undefined : queue.messages.get(serial);
}

export function isHidden(queue: Queue, message: Message): boolean {
  return queue.hidden.bySerial.has(message.serial);
}

export function append(queue: Queue, message: Message, now: number): void {
  const tail = messageAt(queue, queue.groupTails.get(message.groupId));
  if (tail) tail.next = message.serial;
  message.previous = tail?.serial;
  message.next = undefined;
  if (queue.fifo) queue.groupTails.set(message.groupId, message.serial);
  queue.messages.set(message.serial, message);
  insert(queue.retained, message.serial, message.sentAt);
  file(queue, message, now);
}

export function discard(queue: Queue, message: Message, now: number): void {
  unfile(queue, message);
  remove(queue.retained, message.serial);
  queue.messages.delete(message.serial);

  const previous = messageAt(queue, message.previous);
  const next = messageAt(queue, message.next);
  if (previous) previous.next = message.next;
  if (next) update(queue, next, { previous: message.previous }, now);
  else if (previous) queue.groupTails.set(message.groupId, previous.serial);
  else queue.groupTails.delete(message.groupId);
}

/** The only way to change a queued message, since the heaps depend on its fields. */
export function update(queue: Queue, message: Message, changes: Partial<Message>, now: number): void {
  unfile(queue, message);
  file(queue, Object.assign(message, changes), now);
}

/** Drops what has outlived the retention period, and shows what has waited long enough. */
export function catchUp(queue: Queue, now: number): void {
  const drain = (heap: Heap, limit: number, handle: (message: Message) => void): void => {
    for (let due = messageAt(queue, lowest(heap, limit)); due; due = messageAt(queue, lowest(heap, limit))) handle(due);
  };
  const sentBefore = now - Number(queue.attributes.MessageRetentionPeriod) * 1000;
  drain(queue.retained, sentBefore, (message) => discard(queue, message, now));
  drain(queue.hidden, now, (message) => update(queue, message, {}, now));
}

export function nextVisibleAt(queue: Queue, now: number): number | undefined {
  return lowest(queue.visibleHeads) === undefined ? messageAt(queue, lowest(queue.hiddenHeads))?.visibleAt : now;
}

export function countMessages(queue: Queue): Counts {
  const hidden = queue.hidden.entries.length;
  return { visible: queue.messages.size - hidden, inFlight: hidden - queue.delayed, delayed: queue.delayed };
}

function file(queue: Queue, { serial, visibleAt, previous, receivedAt }: Message, now: number): void {
  const isHead = previous === undefined;
  if (visibleAt > now) {
    insert(queue.hidden, serial, visibleAt);
    if (isHead) insert(queue.hiddenHeads, serial, visibleAt);
    if (receivedAt === undefined) queue.delayed++;
  } else if (isHead) {
    insert(queue.visibleHeads, serial, serial);
  }
}

function unfile(queue: Queue, { serial, receivedAt }: Message): void {
  if (remove(queue.hidden, serial) && receivedAt === undefined) queue.delayed--;
  remove(queue.hiddenHeads, serial);
  remove(queue.visibleHeads, serial);
}
