import {
  type Attribute,
  EDIT_ATTRIBUTE,
  fold,
  ID_ATTRIBUTE,
  MAX_ATTRIBUTES,
  sendersAttributes,
  textAttribute,
} from '../../message/attributes.js';
import { redriveAttributes } from '../../message/dead-letter.js';
import { transportIdOf } from '../../message/envelopes.js';
import { forbiddenCharacter, messageBytes } from '../../message/limits.js';
import { DEFAULT_RETENTION_SECONDS } from '../../store/items.js';
import { type DeadLetter, NEWER_FORMAT } from './letter.js';
import { Unsendable } from './problems.js';
import type { Queue } from './queue.js';

export type Resendable = Pick<
  DeadLetter,
  'transportId' | 'body' | 'attributes' | 'groupId' | 'traceHeader' | 'firstSentAt' | 'reason'
>;

interface ResendRules {
  readonly destination: Queue;
  /** What is known of the dedup retention, from the stack and from the dead letter. The shortest counts. */
  readonly retentions: readonly (number | undefined)[];
  /** Accepts the risk of applying the message twice. */
  readonly force?: boolean;
}

/** The attributes that take a dead letter back to a queue. Throws `Unsendable` if it could be applied twice there. */
export function resendAttributes(letter: Resendable, { destination, retentions, force }: ResendRules): Attribute[] {
  if (!force) checkAge(letter, retentions);
  const senders = sendersAttributes(letter.attributes);
  // Only our consumer unfolds attributes, and only ours has a retention.
  const mayFold = shortestKnown(retentions) !== undefined;
  const fitting = [
    redriveAttributes(letter, letter.firstSentAt),
    fold(senders, [textAttribute(ID_ATTRIBUTE, letter.transportId)]),
  ]
    .filter((attributes) => mayFold || attributes.length > senders.length)
    .find((attributes) => messageBytes(letter.body, attributes) <= destination.maxBytes);
  // A consumer that cannot unfold gets the sender's ten, without the trace of an edit.
  const bare = senders.filter(({ name }) => senders.length <= MAX_ATTRIBUTES || name !== EDIT_ATTRIBUTE);
  checkSendable(letter.body, fitting ?? bare, destination);
  if (fitting) return fitting;
  if (force || transportIdOf('', letter.body, senders) === letter.transportId) return bare;
  throw new Unsendable(
    'It has no room for once.id, so a consumer keyed by transportId could apply it twice.',
    'could-apply-twice',
  );
}

export function shortestKnown(retentions: ResendRules['retentions']): number | undefined {
  const known = retentions.filter((seconds) => seconds !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}

function checkAge({ firstSentAt, reason }: Resendable, retentions: ResendRules['retentions']): void {
  if (reason === NEWER_FORMAT) throw new Unsendable('Its age is unknown to this release.', 'newer-format');
  const seconds = shortestKnown(retentions) ?? DEFAULT_RETENTION_SECONDS;
  if (Date.now() - Date.parse(firstSentAt) <= seconds * 1000) return;
  const days = Number((seconds / 86_400).toPrecision(3));
  throw new Unsendable(
    `It is older than the dedup retention of ${days} days, so it could be applied twice.`,
    'could-apply-twice',
  );
}

export function checkSendable(body: string, attributes: readonly Attribute[], destination: Queue): void {
  if (body === '') throw new Unsendable('The body is empty, which SQS refuses.');
  const character = forbiddenCharacter(body);
  if (character) throw new Unsendable(`The body holds ${character}, which SQS refuses.`);
  if (messageBytes(body, attributes) > destination.maxBytes) {
    throw new Unsendable(`It is larger than the ${destination.maxBytes} bytes that ${destination.name} takes.`);
  }
}
