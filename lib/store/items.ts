import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { Fingerprinted, FingerprintParts } from '../message/fingerprint.js';
import { OUTBOX_QUEUE, shardOf } from './keys.js';
import { dueTimeOf, type OutgoingMessage } from './outgoing-message.js';

export type { Destination, OutgoingMessage } from './outgoing-message.js';

export const DEFAULT_RETENTION_SECONDS = 60 * 86_400;

/** An item of any table, as DynamoDB sends it. */
export type Item = Record<string, AttributeValue>;

/** Which message took a key. Where a record's first write unit has no room for all, the later fields are left out. */
export interface Origin {
  readonly attempt?: number;
  /** SQS's. */
  readonly messageId?: string;
  /** Lambda's. */
  readonly requestId?: string;
  /** When an operator changed the message, in ISO 8601. */
  readonly editedAt?: string;
  /** The message's `once.id`. */
  readonly id?: string;
  /** The store key of what published it. */
  readonly from?: string;
  readonly editedBy?: string;
}

/** What a transaction has published, once that has left its outbox. */
export interface Published {
  readonly count: number;
  /** The first ones, as far as there is room: each one's destination name, its id and a timer's time. */
  readonly first: readonly (readonly [destination: string, id: string, at?: number])[];
}

/** What a key is taken for, and for how long. */
export interface Identity {
  readonly pk: string;
  readonly fingerprint?: string;
  readonly parts?: FingerprintParts;
  readonly retentionSeconds: number;
  readonly origin?: Origin;
  /** The answer to a producer's request, encoded as `results.ts` does it. */
  readonly result?: string;
}

/** Times are epoch milliseconds, but for `expiresAt`, which DynamoDB reads as seconds. */
interface Written extends Identity {
  readonly createdAt: number;
  /** Random for each write, so that a writer whose reply was lost can tell its own item from a rival's. */
  readonly writeId: string;
  readonly published?: Published;
  /** The minutes since the epoch whose timers were moved to outboxes of their own. */
  readonly later?: ReadonlySet<number>;
  /** Of such an outbox: the key of the record that published its timers. */
  readonly record?: string;
  /** Of a named timer: its name, and the id of the message that may fire. A cancelled one has no id. */
  readonly timerName?: string;
  readonly timerId?: string;
  /** Set by the timer's own handler: the series, its latest turn, and the oldest turn that may still fire. */
  readonly series?: string;
  readonly turn?: number;
  readonly firstTurn?: number;
  /** When an SQL step decided this change of a named timer. */
  readonly decidedAt?: number;
}

/** In the `due` index, where a worker finds it when its time has come. */
export interface Due {
  readonly dueShard: string;
  readonly dueAt: number;
}

/** A committed key with nothing left to send. */
export interface DedupItem extends Written {
  readonly kind: 'dedup';
  readonly expiresAt: number;
  /** Set if it began as a half message. */
  readonly state?: 'committed';
}

/** A committed key with messages still to send. It has no expiry until they are sent. */
export interface OutboxItem extends Written, Due {
  readonly kind: 'outbox';
  readonly outbox: readonly OutgoingMessage[];
  readonly sweeps?: number;
  readonly lastError?: string;
  /** Set if it began as a half message. */
  readonly state?: 'committed';
}

interface Half {
  readonly id: string;
  readonly json: boolean;
  readonly message: OutgoingMessage;
}

/** A half message that waits for a decision. */
export interface HalfItem extends Written, Due {
  readonly kind: 'half';
  readonly state: 'prepared' | 'parked';
  readonly half: Half;
  readonly checks?: number;
}

/** The line of outboxes that wait for one FIFO group. It is the places after `passed`, up to `last`. */
export interface BacklogItem {
  readonly kind: 'backlog';
  readonly pk: string;
  readonly passed: number;
  readonly last: number;
  readonly expiresAt: number;
}

/** One place in a backlog. */
export interface PlaceItem {
  readonly kind: 'place';
  readonly pk: string;
  /** The key of the outbox, or null if the place was closed before anyone filled it. */
  readonly record: string | null;
  readonly expiresAt: number;
}

/** It keeps its message, for a commit that comes late. */
export interface RolledBackItem extends Written {
  readonly kind: 'rolled-back';
  readonly state: 'rolled-back';
  readonly half: Half;
  readonly expiresAt: number;
}

/** What is on record of a `tx.step`, `tx.call` or `tx.sql`. */
export interface Step {
  readonly name: string;
  readonly kind: 'step' | 'call' | 'sql';
  /** `threw`: the handler went on after this answer, so later runs get it too. `not-made` only keeps its place. */
  readonly state: 'done' | 'running' | 'unknown' | 'threw' | 'not-made';
  /** Of one that was not made: a run has begun another without asking for it, so it has lost its place. */
  readonly isSkipped?: true;
  /** Of one that is done or threw: its place in the order in which the handler gets the endings. */
  readonly rank?: number;
  /** Encoded as `results.ts` does it. */
  readonly result?: string;
  readonly error?: {
    readonly name: string;
    readonly message: string;
    readonly seconds?: number;
    readonly permanent?: boolean;
  };
  /** Of a call: the key that it is made under. */
  readonly key?: string;
  /** Of a running call: the run that makes it. */
  readonly owner?: string;
  /** Of a call or SQL step with no result: its latest start. */
  readonly startedAt?: number;
  /** Of a call that was started more than once. */
  readonly firstStartedAt?: number;
  /** Of an SQL step with no result: the earliest expiry of any try's row, whatever the retention has become since. */
  readonly rowLastsUntil?: number;
  /** When we lost sight of it or, while it is running, when we will. */
  readonly lostAt?: number;
  /** Of a call that was put off: its place in the queue of its rate. */
  readonly ticket?: { readonly queue: string; readonly lane: number; readonly at: number };
  /** Of a producer's SQL step with no result: which database its checker must ask, and when. */
  readonly check?: { readonly database: string; readonly at: number };
  /** Of an unknown call: it returned, but its result could not be stored. */
  readonly returned?: boolean;
  /** Of a step that published: the key of its outbox. */
  readonly outbox?: string;
}

/** A stretch of a key's log of steps. */
interface StepsPart {
  readonly steps: readonly Step[];
  /** The key of the page with the entries before these. */
  readonly page?: string;
}

/** A key whose handler has begun steps or calls. The commit replaces it with the dedup record. */
export interface ProgressItem extends Written, StepsPart, Partial<Due> {
  readonly kind: 'progress';
  /** Rises with each write. */
  readonly revision: number;
  /** The revision at which an operator let the handler pass by the steps. Later entries bear their own `revision`. */
  readonly kept?: number;
  /** The calls that an operator has settled, as they were before that. A run's next write leaves this out. */
  readonly settled?: readonly Step[];
  /** The ids of the named timers' messages that brought these steps about, which no cancel withdraws any more. */
  readonly wonBy?: readonly string[];
  /** It is due, and has no expiry, while a step waits for a check. */
  readonly checks?: number;
  readonly expiresAt?: number;
}

export interface PageItem extends StepsPart {
  readonly kind: 'page';
  readonly pk: string;
  readonly expiresAt: number;
}

/** What the deliveries of one SQS message have come to so far. It is in the `due` index while it waits. */
export interface Tries extends Partial<Due> {
  /** Of the delivery that wrote this. */
  readonly receiveCount: number;
  /** The attempts that count. */
  readonly failures: number;
  /** Every try, counted or not. */
  readonly runs: number;
  /** The failures since the last that counted. They lengthen the backoff. */
  readonly uncounted: number;
  /** How often in a row the deadline has cut its handler off. */
  readonly timeouts: number;
  /** How often it has crashed or hung the process while it ran alone. */
  readonly crashes: number;
  /** Set while it runs alone. */
  readonly running?: boolean;
  readonly firstFailedAt?: number;
  /** On FIFO: how long it had stood behind retries in its group before its own first failure. */
  readonly heldUpMs?: number;
  /** The time that `RetryLater` asked for. */
  readonly notBefore?: number;
  readonly lastError?: string;
  readonly nextTryAt?: number;
  /** Lambda's, of the delivery that set `nextTryAt`. */
  readonly requestId?: string;
  /** For operators: which message waits, since when, and the reason of its last retry. */
  readonly waiting?: { readonly key?: string; readonly since: number; readonly reason: string };
  /** An operator has asked for it to be dead-lettered. */
  readonly givenUpAt?: number;
  /** Set once a setback item points to this one. */
  readonly indexed?: boolean;
  /** Which message it is, for the dead letter of one that is not read again, or can no longer be. */
  readonly label?: Fingerprinted & { readonly type?: string; readonly key?: string; readonly pk?: string };
}

/** An earlier release may have left counts out. */
export interface AttemptsItem extends Partial<Tries> {
  readonly kind: 'attempts';
  readonly pk: string;
  readonly expiresAt: number;
}

/** The last message with one key that did not commit. While that is retried, its attempts item has the rest. */
export interface SetbackItem {
  readonly kind: 'setback';
  readonly pk: string;
  readonly expiresAt: number;
  readonly at: number;
  readonly messageId: string;
  readonly origin: Origin;
  /** Set once it is in the DLQ. `id` is SQS's id of it there, which format 2 left out. */
  readonly deadLetter?: { readonly reason: string; readonly error: string; readonly id?: string };
}

/** What has become of the message with one SQS id, which is a dead letter or was sent by a redrive. */
export interface Fate {
  /** The first three are a dead letter's. */
  readonly state: 'dead-lettered' | 'redriven' | 'discarded' | 'committed' | 'duplicate' | 'ignored' | 'failed-again';
  readonly consumer?: string;
  /** The store key of its dedup record and its steps. */
  readonly record?: string;
  readonly reason?: string;
  readonly error?: string;
  /** The name of the queue that it was redriven to. */
  readonly to?: string;
  /** SQS's id of it after this: in that queue or, if it failed again, in the DLQ. */
  readonly next?: string;
}

export interface FateItem extends Fate {
  readonly kind: 'fate';
  readonly pk: string;
  readonly at: number;
  readonly expiresAt: number;
}

/** What the failures of one route's type say of an outage. */
export interface RouteHealth {
  readonly type: string;
  /** Messages that are being retried: a digest of each one's id or FIFO group, its first failure, and when it lapses. */
  readonly witnesses: readonly { readonly id: string; readonly since: number; readonly until: number }[];
  /** The last commit that dismissed witnesses. */
  readonly committedAt?: number;
  readonly lastError?: string;
  /** When `lastError` was stored. */
  readonly errorAt?: number;
  /** The start of the outage that was going on at the last write. */
  readonly beganAt?: number;
  /** For operators: the last outage that has ended. */
  readonly ended?: EndedOutage;
}

export interface EndedOutage {
  readonly since: number;
  readonly at: number;
  /** Why too few witnesses were left. */
  readonly by: 'committed' | 'dead-lettered' | 'lapsed';
  readonly lastError?: string;
}

/** One for each consumer. */
export interface OutageItem {
  readonly kind: 'outage';
  readonly pk: string;
  readonly expiresAt: number;
  readonly writeId: string;
  readonly routes: readonly RouteHealth[];
}

/** How long retries had held a FIFO group up, when the last retried message left it. */
export interface Stall {
  readonly stalledMs: number;
  readonly endedAt: number;
}

export interface StallItem extends Stall {
  readonly kind: 'stall';
  readonly pk: string;
  readonly expiresAt: number;
}

/** What `tx.lock` guards. Each commit under the lock gives it a new `writeId`. */
export interface LockItem {
  readonly kind: 'lock';
  readonly pk: string;
  readonly writeId: string;
  readonly expiresAt: number;
}

/** A rate's queue, or one of its lanes. */
export interface ScheduleItem {
  readonly kind: 'schedule';
  readonly pk: string;
  readonly freeAt: number;
  readonly bookings: number;
  readonly expiresAt: number;
}

/** How far the keeping of one DLQ has come. */
export interface KeeperItem {
  readonly kind: 'keeper';
  readonly pk: string;
  readonly roundAt: number;
  readonly passedAt: number;
  /** 0 once a pass has seen every letter. */
  readonly owedSince: number;
  readonly expiresAt: number;
}

/** All that was written under a dead letter's key from `since` on lasts for `retentionSeconds` after `at`. */
export interface WatchItem {
  readonly kind: 'watch';
  readonly pk: string;
  readonly since: number;
  readonly at: number;
  readonly retentionSeconds: number;
  readonly expiresAt: number;
}

/** The edit of a dead letter that was sent, or may have been. */
export interface EditItem {
  readonly kind: 'edit';
  readonly pk: string;
  /** The version that replaced it. An edit that SQS refused leaves none. */
  readonly version?: string;
  readonly expiresAt: number;
}

export type CommittedItem = DedupItem | OutboxItem;
/** What the key of a message or of a producer's call can hold. */
export type KeyItem = CommittedItem | ProgressItem;
export type StoreItem =
  | CommittedItem
  | HalfItem
  | RolledBackItem
  | BacklogItem
  | PlaceItem
  | LockItem
  | ScheduleItem
  | AttemptsItem
  | OutageItem
  | StallItem
  | SetbackItem
  | FateItem
  | KeeperItem
  | WatchItem
  | EditItem
  | PageItem
  | ProgressItem;

// Long enough for the committing process to send first, so that the sweeper rarely doubles it.
const OVERDUE_AFTER_MS = 30_000;

export function expiry(retentionSeconds: number): number {
  return Math.ceil(Date.now() / 1000) + retentionSeconds;
}

export function writtenNow(
  { pk, fingerprint, parts, origin, result, retentionSeconds }: Identity,
  writeId: string = crypto.randomUUID(),
): Written {
  return { pk, fingerprint, parts, origin, result, retentionSeconds, createdAt: Date.now(), writeId };
}

export function committedItem(identity: Identity, outbox: readonly OutgoingMessage[], writeId?: string): CommittedItem {
  const written = writtenNow(identity, writeId);
  if (outbox.length === 0) return { kind: 'dedup', expiresAt: expiry(written.retentionSeconds), ...written };
  const dueShard = shardOf(OUTBOX_QUEUE, written.pk);
  return { kind: 'outbox', outbox, dueShard, dueAt: dueTimeOf(outbox, OVERDUE_AFTER_MS), ...written };
}

export function messagesOf(stored: OutboxItem | HalfItem): readonly OutgoingMessage[] {
  return stored.kind === 'outbox' ? stored.outbox : [stored.half.message];
}
