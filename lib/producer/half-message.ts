import { digestOfValue } from '../message/fingerprint.js';
import { dispatch } from '../outbox/dispatch.js';
import { buildOutgoing, type PublishOptions } from '../outbox/outgoing.js';
import { type HalfKeyItem, prepareHalf } from '../store/half.js';
import { encodeWithinLimit } from '../store/item-size.js';
import { type HalfItem, writtenNow } from '../store/items.js';
import { halfQueue, outgoingId, recordKey, shardOf } from '../store/keys.js';
import { OnceError } from '../support/errors.js';
import { decide, isContradiction, report } from './decide.js';
import { ask, type Decision, type TransactionListener } from './listener.js';
import { checkListener, idText, type ProducerSettings } from './settings.js';

export interface HalfMessage<Body = unknown> extends Omit<PublishOptions, 'delaySeconds'> {
  /** Names the local transaction. The same id never makes a second message. */
  readonly id: string | number;
  readonly destination: string;
  readonly body: Body;
}

export interface SendResult {
  /** The listener's word, not a delivery receipt. */
  readonly decision: Decision;
  /** False if the store has no decision yet; a check will make one. */
  readonly recorded: boolean;
  /** What `execute` threw, or why its decision was not recorded. */
  readonly error?: Error;
}

export async function sendInTransaction<Body, Arg>(
  settings: ProducerSettings,
  message: HalfMessage<Body>,
  listener: Pick<TransactionListener<Body, Arg>, 'execute'>,
  arg: Arg,
): Promise<SendResult> {
  checkListener(listener, 'execute');
  const item = halfItem(settings, message);
  const prepared = await prepareHalf(settings.store, item);
  if (!prepared) return alreadyTaken(settings, item);

  const timeLeft = Math.min(settings.callbackTimeoutMs, item.dueAt - Date.now());
  if (timeLeft <= 0)
    throw new OnceError('DeadlineReached', 'The prepare took until the first check, so `execute` did not run.');
  const { decision, error, late } = await ask<Body>(item, timeLeft, (prepared) => listener.execute(prepared, arg));
  if (error) report(settings, item, 'warn', '`execute` gave no decision; a check will make one', error);
  // A check may say rollback meanwhile. A commit that comes after all wins over it.
  void late?.then((answer) => (answer.decision === 'commit' ? decide(settings, item, 'commit') : undefined));

  // An earlier `execute` of this id may still commit, so only a check can call it rolled back.
  if (decision === 'unknown' || (decision === 'rollback' && prepared.overlaps)) {
    return { decision, recorded: false, ...(error && { error }) };
  }
  const result = await decide(settings, item, decision);
  if (result.error && isContradiction(result.error)) throw result.error;
  return { decision, ...result };
}

function halfItem(settings: ProducerSettings, given: HalfMessage): HalfItem {
  const { name, destinations, retentionSeconds, firstCheckMs } = settings;
  if (Reflect.get(given, 'delaySeconds') !== undefined) {
    throw new OnceError('InvalidTransaction', 'A half message takes no delaySeconds.');
  }
  const id = idText(given.id);
  const pk = recordKey('half', name, id);
  const message = buildOutgoing(destinations, outgoingId(pk, 0), given.destination, given.body, given);
  const json = typeof given.body !== 'string';
  // Attributes are left out: a retry's trace header is new, and its message is not.
  const payload = [given.destination, given.groupId ?? null, json ? JSON.parse(message.body) : message.body];
  const base = writtenNow({ pk, retentionSeconds, fingerprint: digestOfValue(payload) });
  const item: HalfItem = {
    ...base,
    kind: 'half',
    state: 'prepared',
    half: { id, json, message },
    dueShard: shardOf(halfQueue(name), pk),
    dueAt: base.createdAt + firstCheckMs,
  };
  encodeWithinLimit(item);
  return item;
}

async function alreadyTaken(settings: ProducerSettings, item: HalfItem): Promise<SendResult> {
  const stored = await settings.store.read<HalfKeyItem>(item.pk);
  if (!stored) throw new OnceError('Contended', `Half message ${item.half.id} expired during its prepare. Try again.`);
  if (stored.fingerprint !== item.fingerprint) {
    throw new OnceError(
      'KeyReused',
      `The id ${item.half.id} already has another payload. Use a new id for a new message.`,
    );
  }
  if (stored.kind === 'outbox') await dispatch(settings, [stored]);
  return { decision: 'commit', recorded: true };
}
