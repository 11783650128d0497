import {
  type Attribute,
  EDIT_ATTRIBUTE,
  fold,
  ID_ATTRIBUTE,
  MAX_ATTRIBUTES,
  sendersAttributes,
  textAttribute,
} from '../../message/attributes.js';
import { attributesWithAge } from '../../message/dead-letter.js';
import { transportIdOf } from '../../message/envelopes.js';
import { forbiddenCharacter, isFifo, messageBytes } from '../../message/limits.js';
import { DEFAULT_RETENTION_SECONDS } from '../../store/items.js';
import { type DeadLetter, NEWER_FORMAT } from './letter.js';
import { Unsendable } from './problems.js';
import type { Queue } from './queue.js';

export type Resendable = Pick<
  DeadLetter,
  'transportId' | 'body' | 'attributes' | 'groupId' | 'traceHeader' | 'firstSentAt' | 'place' | 'reason'
>;

interface ResendRules {
  readonly destination: Queue;
  /** What is known of the dedup retention, from the stack and from the dead letter. The shortest counts. */
  readonly retentions: readonly (number | undefined)[];
  /** Accepts the risk of applying the message twice. */
  readonly force?: boolean;
}

const DAY_SECONDS = 86_400;
// A redriven message waits in its queue and may be retried, while its record goes on ageing.
const MARGIN_SECONDS = DAY_SECONDS;
const LARGEST_MARGIN_SHARE = 0.25;

/** The attributes that take a dead letter back to a queue. Throws `Unsendable` if it could be applied twice there. */
export function resendAttributes(letter: Resendable, { destination, retentions, force }: ResendRules): Attribute[] {
  if (!force) checkAge(letter, retentions);
  const senders = sendersAttributes(letter.attributes);
  // Only our consumer unfolds attributes, and only ours has a retention.
  const mayFold = shortestKnown(retentions) !== undefined;
  const withAge = attributesWithAge(letter, letter.firstSentAt, isFifo(destination.url) ? letter.place : undefined);
  const fitting = [...withAge, fold(senders, [textAttribute(ID_ATTRIBUTE, letter.transportId)])]
    .filter((attributes) => mayFold || attributes.length > senders.length)
    .find((attributes) => messageBytes(letter.body, attributes) <= destination.maxBytes);
  // A consumer that cannot unfold gets the sender's ten, without the trace of an edit.
  const bare = senders.filter(({ name }) => senders.length <= MAX_ATTRIBUTES || name !== EDIT_ATTRIBUTE);
  checkSendable(letter.body, fitting ?? bare, destination);
  if (force || (fitting && withAge.includes(fitting))) return fitting ?? bare;
  throw new Unsendable(
    fitting || transportIdOf('', letter.body, senders) === letter.transportId
      ? 'It has no room for once.firstSentAt, so a later redrive would not know its age and could apply it twice.'
      : 'It has no room for once.id, so a consumer keyed by transportId could apply it twice.',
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
  const secondsLeft = seconds - (Date.now() - Date.parse(firstSentAt)) / 1000;
  if (secondsLeft >= Math.min(MARGIN_SECONDS, seconds * LARGEST_MARGIN_SHARE)) return;
  const days = Number((seconds / DAY_SECONDS).toPrecision(3));
  const age = secondsLeft < 0 ? 'older than' : 'nearly as old as';
  throw new Unsendable(
    `It is ${age} the dedup retention of ${days} days, so it could be applied twice.`,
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
