import { type Attribute, attributeValue, TIMER_ATTRIBUTE } from '../message/attributes.js';
import { timerMarkIn, transportIdOf } from '../message/envelopes.js';
import { digest } from '../message/fingerprint.js';
import { type CommittedItem, committedItem, type Identity, type KeyItem, type OutgoingMessage } from './items.js';
import type { Store, StoreCondition } from './store.js';

// A named timer is an outbox of its own, under a key made of its name. Whatever schedules or cancels that name replaces
// the item, and the item says which message may fire. It outlasts the send, since that message may yet be withdrawn.
//
// A timer whose handler schedules the same name repeats, and its messages are the turns of one series. Such a change
// withdraws no earlier turn, which another consumer may have yet to handle, and undoes nothing that others have decided.

/** A `tx.schedule` or, without a message, a `tx.cancel`. */
export interface TimerChange {
  readonly name: string;
  readonly message?: OutgoingMessage;
  /** Set if the handler of this very timer makes it. */
  readonly answers?: Firing;
}

/** A message that a named timer of this store has sent. */
export interface Firing {
  readonly pk: string;
  readonly id: string;
  /** The id of the series' first message. */
  readonly series: string;
  readonly turn: number;
}

export interface TimerWrite {
  readonly item: CommittedItem;
  readonly only?: StoreCondition;
}

const FIRING = /^([\w-]{43})\.([\w-]{43})\.([\w-]+)\.([\w-]*)(?:\.([\w-]{43})\.(\d{1,15}))?$/;

export function timerKey(name: string): string {
  return keyOfDigest(digestOfName(name));
}

function digestOfName(name: string): string {
  return digest(JSON.stringify(name));
}

function keyOfDigest(nameDigest: string): string {
  return `timer#store#${nameDigest}`;
}

export function isTimerKey(pk: string): boolean {
  return pk.startsWith('timer#');
}

export function timerItem(
  by: Pick<Identity, 'pk' | 'retentionSeconds'>,
  { name, message }: TimerChange,
): CommittedItem {
  const identity = { pk: timerKey(name), retentionSeconds: by.retentionSeconds, origin: { from: by.pk } };
  return { ...committedItem(identity, message ? [message] : []), timerName: name, timerId: message?.id };
}

/** The item after a change by the timer's own handler, or nothing if the change has been overtaken. */
export function answeredItem(
  by: Pick<Identity, 'pk' | 'retentionSeconds'>,
  change: TimerChange,
  fired: Firing,
  current: CommittedItem | undefined,
): CommittedItem | undefined {
  const { series } = fired;
  const turn = fired.turn + 1;
  const { firstTurn = 0, decidedAt } = current ?? {};
  const item = { ...timerItem(by, change), series, turn, firstTurn, decidedAt };
  if (!current || current.timerId === fired.id) return item;
  if (current.series !== series) return undefined;
  if (!change.message) return current.timerId ? { ...item, turn: current.turn } : undefined;
  // The handler moves what it has scheduled itself. Two messages then have this turn, and only the id tells them apart.
  return current.origin?.from === by.pk && current.turn === turn ? { ...item, firstTurn: turn + 1 } : undefined;
}

/** The writes that these changes call for. One that has been overtaken has none. */
export async function timerWrites(store: Store, by: Identity, changes: readonly TimerChange[]): Promise<TimerWrite[]> {
  const writes: TimerWrite[] = [];
  for (const change of changes) {
    const { answers } = change;
    const current = answers && (await store.read<CommittedItem>(answers.pk));
    const item = answers ? answeredItem(by, change, answers, current) : timerItem(by, change);
    if (item) writes.push({ item, only: answers && whileUnchanged(current) });
  }
  return writes;
}

export function whileUnchanged(seen: CommittedItem | undefined): StoreCondition {
  return { condition: 'attribute_not_exists(#pk) OR #writeId = :seen', values: { ':seen': seen?.writeId ?? '' } };
}

/** What a timer's message carries, so that a consumer can find its item and tell that it is in that consumer's store. */
export function firingText(scope: string, name: string, id: string, answers: Firing | undefined): string {
  return [digestOfName(name), id, ...marksOf(scope), ...(answers ? [answers.series, answers.turn + 1] : [])].join('.');
}

export function firingOf(scope: string, body: unknown, attributes: readonly Attribute[]): Firing | undefined {
  const own = attributeValue(attributes, TIMER_ATTRIBUTE);
  const [, name, id, table, account, series, turn = 0] = FIRING.exec(own ?? timerMarkIn(body) ?? '') ?? [];
  // A handler that passes a timer's envelope on sends a message of its own, which no cancel withdraws.
  if (!id || (!own && id !== transportIdOf('', body, attributes))) return undefined;
  const [ownTable, ownAccount] = marksOf(scope);
  // A producer without the constructs may not know its account.
  const isOurs = table === ownTable && (!account || !ownAccount || account === ownAccount);
  return isOurs ? { pk: keyOfDigest(name as string), id, series: series ?? id, turn: Number(turn) } : undefined;
}

/** The key that a `firingText` names, in whichever store. */
export function timerKeyIn(text: string): string | undefined {
  const [, name] = FIRING.exec(text) ?? [];
  return name && keyOfDigest(name);
}

function marksOf(scope: string): string[] {
  const [account = '', ...table] = scope.split('#');
  return [table.join('#'), account].map((text) => text && digest(text).slice(0, 12));
}

/** An item that has expired cannot have been withdrawn for as long as a redrive is safe. */
export async function isWithdrawn(store: Store, { pk, id, series, turn }: Firing): Promise<boolean> {
  const item = await store.read<CommittedItem>(pk);
  if (!item || item.timerId === id) return false;
  return !(item.series === series && (item.firstTurn as number) <= turn && turn < (item.turn as number));
}

/** Whether the message is withdrawn, and has not won by a step under its key. */
export async function hasLost(store: Store, firing: Firing, pk: string): Promise<boolean> {
  return (await isWithdrawn(store, firing)) && !hasWon(firing, await store.read<KeyItem>(pk));
}

export function hasWon({ id }: Firing, underKey: KeyItem | undefined): boolean {
  return underKey?.kind === 'progress' && underKey.wonBy?.includes(id) === true;
}

/** The opposite of `isWithdrawn`, as a condition on the timer's item. */
export function mayFire({ id, series, turn }: Firing): StoreCondition {
  const isAnswered = '#series = :series AND #firstTurn <= :turn AND #turn > :turn';
  return {
    condition: `attribute_not_exists(#pk) OR #timerId = :fired OR ${isAnswered}`,
    values: { ':fired': id, ':series': series, ':turn': turn },
  };
}

/** For an operator. Resolves to false if the name has been scheduled or cancelled again since `seen` was read. */
export function cancelTimer(store: Store, seen: CommittedItem): Promise<boolean> {
  const item = { ...timerItem(seen, { name: seen.timerName as string }), origin: undefined };
  return store.put(item, {
    condition: '#writeId IN (:seen, :own)',
    values: { ':seen': seen.writeId, ':own': item.writeId },
  });
}
