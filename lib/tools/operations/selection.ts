import { FAILURE_ATTRIBUTE } from '../../message/attributes.js';
import { parseIfJson } from '../../message/json.js';
import { groupIdOf, patternOf } from './groups.js';
import type { DeadLetter } from './letter.js';
import { printable } from './text.js';

/** Every part that is given must match. An empty selection is everything. */
export interface Selection {
  readonly ids?: readonly string[];
  readonly reason?: string;
  readonly match?: string;
  /** The id of a failure group. */
  readonly group?: string;
  /** Epoch milliseconds. */
  readonly since?: number;
  readonly until?: number;
}

export function selector({ ids, reason, match, group, since, until }: Selection): (letter: DeadLetter) => boolean {
  const wanted = ids && new Set(ids.map(folded));
  const text = match === undefined ? undefined : folded(match);
  return (letter) =>
    (wanted?.has(folded(letter.id)) ?? true) &&
    (reason === undefined || folded(letter.reason) === folded(reason.trim())) &&
    (since === undefined || Date.parse(letter.sentAt) >= since) &&
    (until === undefined || Date.parse(letter.sentAt) <= until) &&
    (group === undefined || groupIdOf(letter) === folded(group.trim())) &&
    (text === undefined || searchable(letter, text).some((field) => folded(field).includes(text)));
}

/** The ids of a selection that are not among `found`. */
export function missingIds({ ids = [] }: Selection, found: readonly string[]): string[] {
  const known = new Set(found.map(folded));
  return [...new Set(ids.map(folded))].filter((id) => !known.has(id));
}

/** All that the commands and the page show of it, also in the spelling that they show it in. */
function searchable(letter: DeadLetter, text: string): string[] {
  const { id, transportId, body, reason, error, failure, groupId, traceHeader, attributes } = letter;
  const values = attributes.filter(({ name }) => name !== FAILURE_ATTRIBUTE).map(({ value }) => value);
  const { key, type, requestId, stack, steps = [] } = failure ?? {};
  return [
    ...[id, transportId, body, unescaped(body), reason, error, groupId, traceHeader, ...values],
    ...[key, type, requestId, stack, ...steps.map(({ name }) => name)],
    text.includes('*') ? patternOf(letter).pattern : undefined,
    text.includes('\\u') ? printable(`${body} ${error} ${key}`) : undefined,
    // A long body is shown indented.
    text.includes('": ') ? body.replaceAll('":', '": ') : undefined,
  ].filter((field) => field !== undefined);
}

/** Many JSON writers spell `é` as `\u00e9`, and the operator types the former. */
function unescaped(body: string): string {
  return body.includes('\\u')
    ? body.replace(/\\{1,8}(u[\da-f]{4})/gi, (_, code) => parseIfJson(`"\\${code}"`) as string)
    : '';
}

function folded(text: string): string {
  return text.normalize().toLowerCase();
}
