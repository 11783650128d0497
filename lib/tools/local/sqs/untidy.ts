import { hash } from 'node:crypto';
import { type Counts, countMessages, type Queue } from './queue.js';

// What SQS may do and a tidy queue never does. Each function does nothing to a queue that has not been made untidy.

const LONGEST_LAG_MS = 60_000;
const CHANCES = { emptyShortPoll: 0.3, emptyLongPoll: 0.1, shortBatch: 0.25, duplicate: 0.05 };
const MOST_EMPTY_IN_A_ROW = 2;

/** From 0 to 1, and the same in every run with that seed. */
function roll({ untidy }: Queue): number {
  return untidy ? hash('md5', `${untidy.seed} ${untidy.rolls++}`, 'buffer').readUInt32BE() / 2 ** 32 : 1;
}

export function makeUntidy(queue: Queue, seed: number, inFlightLimit: number, now: number): void {
  queue.untidy = { seed, rolls: 0, inFlightLimit, emptyInARow: 0, counts: countMessages(queue), countsEndAt: now };
  queue.untidy.countsEndAt += roll(queue) * LONGEST_LAG_MS;
}

/** The counts stand still for up to a minute. */
export function reportedCounts(queue: Queue, now: number): Counts {
  const { untidy } = queue;
  if (untidy && now >= untidy.countsEndAt) {
    untidy.counts = countMessages(queue);
    untidy.countsEndAt = now + roll(queue) * LONGEST_LAG_MS;
  }
  return untidy?.counts ?? countMessages(queue);
}

export function isFalselyEmpty(queue: Queue, isLongPoll: boolean): boolean {
  const { untidy } = queue;
  if (!untidy) return false;
  const chance = isLongPoll ? CHANCES.emptyLongPoll : CHANCES.emptyShortPoll;
  const isEmpty = untidy.emptyInARow < MOST_EMPTY_IN_A_ROW && roll(queue) < chance;
  untidy.emptyInARow = isEmpty ? untidy.emptyInARow + 1 : 0;
  return isEmpty;
}

export function roomInFlight(queue: Queue): number {
  return (queue.untidy?.inFlightLimit ?? Number.POSITIVE_INFINITY) - countMessages(queue).inFlight;
}

/** How many messages a receive may bring, of the `limit` that it asks for. */
export function batchSize(queue: Queue, limit: number): number {
  return Math.min(roll(queue) < CHANCES.shortBatch ? 1 + Math.floor(roll(queue) * limit) : limit, roomInFlight(queue));
}

/** The serial of any visible message of a standard queue, or of the head of any free FIFO group. */
export function anyHead(queue: Queue): number | undefined {
  const { entries } = queue.visibleHeads;
  return queue.untidy && entries[Math.floor(roll(queue) * entries.length)]?.serial;
}

/** Whether a receive fails to hide a message, or a delete to remove it. FIFO queues do neither. */
export function comesAgain(queue: Queue): boolean {
  return !queue.fifo && roll(queue) < CHANCES.duplicate;
}
