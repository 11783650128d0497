import { digest } from '../../message/fingerprint.js';
import { clip } from '../../support/errors.js';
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
// An apostrophe inside a word opens no quotation.
const QUOTED = /"([^"]*)"|(?<!\p{sc=Latin})'([^']*)'/gu;
// These scripts put no space around an id, so a word ends where they begin.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u.source;
const PART = `(?:(?!${UNSPACED})[\\p{L}\\p{N}_-])+`;
const WORD = new RegExp(`${UNSPACED}+|${PART}(?:[.@+:]${PART})*`, 'gu');

function patternOf({ error, body, failure }: DeadLetter): string {
  const pattern = clip(error, 4 * LONGEST_ERROR)
    .replace(QUOTED, (quoted, double, single) => (isValueIn(body, double ?? single) ? '"*"' : quoted))
    .replace(WORD, (word) => (word === failure?.key || /[\p{N}@]/u.test(word) ? '*' : word));
  // Cut last, or ids of different lengths would move the cut.
  return clip(pattern, LONGEST_ERROR);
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
