import { digest } from '../message/fingerprint.js';
import { clip } from '../support/errors.js';
import type { DeadLetter } from './letter.js';

/** Dead letters with one reason and like errors. */
export interface FailureGroup {
  readonly id: string;
  readonly reason: string;
  /** The error, with `*` for what differs from one message to the next. */
  readonly pattern: string;
  /** One of its errors, and that message's id. */
  readonly example: { readonly id: string; readonly error: string };
  count: number;
  firstSeen: string;
  lastSeen: string;
}

const LONGEST_ERROR = 300;
const QUOTED = /"([^"]*)"|'([^']*)'/g;
const WORD = /[\p{L}\p{N}_-]+(?:[.@+:][\p{L}\p{N}_-]+)*/gu;

function patternOf({ error, body, failure }: DeadLetter): string {
  return clip(error, LONGEST_ERROR)
    .replace(QUOTED, (quoted, double, single) => (isValueIn(body, double ?? single) ? '"*"' : quoted))
    .replace(WORD, (word) => (word === failure?.key || /[\p{N}@]/u.test(word) ? '*' : word));
}

/** A quoted value varies with the message. A quoted field name tells two faults apart. */
function isValueIn(body: string, text: string): boolean {
  return body.includes(text) && !body.includes(`"${text}":`);
}

export function groupIdOf(letter: DeadLetter): string {
  return digest(JSON.stringify([letter.reason, patternOf(letter)])).slice(0, 16);
}

export class FailureGroups {
  readonly #groups = new Map<string, FailureGroup>();

  add(letter: DeadLetter): FailureGroup {
    const { sentAt } = letter;
    const id = groupIdOf(letter);
    const group = this.#groups.get(id) ?? {
      id,
      reason: letter.reason,
      pattern: patternOf(letter),
      example: { id: letter.id, error: clip(letter.error, LONGEST_ERROR) },
      count: 0,
      firstSeen: sentAt,
      lastSeen: sentAt,
    };
    this.#groups.set(id, group);
    group.count++;
    if (sentAt < group.firstSeen) group.firstSeen = sentAt;
    if (sentAt > group.lastSeen) group.lastSeen = sentAt;
    return group;
  }

  largestFirst(): FailureGroup[] {
    return [...this.#groups.values()].sort((a, b) => b.count - a.count || a.id.localeCompare(b.id));
  }
}
