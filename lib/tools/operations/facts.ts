import { FAILURE_ATTRIBUTE, ID_ATTRIBUTE } from '../../message/attributes.js';
import type { DeadLetter } from './letter.js';

/** What the terminal and the page show of a dead letter, between its error and its body. */
export function factsOf({ failure, ...letter }: DeadLetter): [label: string, value: string][] {
  const known = Object.entries({
    'Earlier error': letter.reason === failure?.reason ? undefined : failure?.errorMessage,
    Key: failure?.key,
    Consumer: failure?.consumer,
    Attempts: failure?.attempts.toString(),
    'First sent': letter.firstSentAt,
    'Failed at': failure?.failedAt,
    Source: letter.claimedSource,
    Group: letter.groupId,
    'Request id': failure?.requestId,
    'Trace header': letter.traceHeader,
    'Message id': letter.id,
    'Transport id': letter.transportId,
  }).filter((fact): fact is [string, string] => fact[1] !== undefined);
  const attributes = letter.attributes
    .filter(({ name }) => name !== ID_ATTRIBUTE && !(failure && name === FAILURE_ATTRIBUTE))
    .map(({ name, type, value }): [string, string] => [`${name} (${type})`, value]);
  return [...known, ...attributes];
}
