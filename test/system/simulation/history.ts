import type { Outage } from './outages.js';
import type { Part } from './programs/program.js';
import type { Body, QueueName, Scenario } from './scenario.js';

/** All that the checkers judge by. */
export interface Evidence {
  readonly scenario: Scenario;
  readonly outages: readonly Outage[];
  readonly history: readonly Happening[];
  readonly rules: ReadonlyMap<QueueName, ConsumerRules>;
  readonly invocations: readonly Invocation[];
  readonly deadLetters: readonly DeadLetter[];
  readonly ending: Ending;
}

/** What the services saw happen to a job or a call. A history lists these in order; nothing in it is the product's own word. */
export type Happening = { readonly job: string } & (
  | {
      readonly type: 'arrived';
      readonly queue: QueueName;
      readonly onceId?: string;
      readonly run?: number;
      readonly timer?: Timer;
      readonly isEdited?: true;
    }
  /** Jobs that committed together have one `transaction`. */
  | {
      readonly type: 'applied';
      readonly at: number;
      readonly run?: number;
      readonly transaction?: string;
      readonly amount?: number;
      readonly fields?: Body['fields'];
    }
  /** A run of a handler with steps or calls begins. */
  | { readonly type: 'began'; readonly run: number; readonly isChanged: boolean }
  /** The work of an SQL step has got as far as its timers, in this run of its handler. */
  | { readonly type: 'staged in SQL'; readonly run: number; readonly handlerRun: number }
  /** A request leaves for the bank. */
  | { readonly type: 'requested'; readonly key: string }
  /** The bank is done with a request. */
  | { readonly type: 'served' }
  /** An answer: the bank has declined, a bound was broken, or the user's code has refused for good. */
  | { readonly type: 'turned down' }
  /** A withdrawn timer's, or the original of an edit that has arrived. */
  | { readonly type: 'void letter discarded' }
  | { readonly type: 'paid'; readonly receipt: string; readonly amount: number }
  /** A call's signal was aborted while it waited for the bank. */
  | { readonly type: 'cut off'; readonly faultsSoFar: number }
  /** The store has taken a write with a receipt in it. */
  | { readonly type: 'result stored' }
  /** A part has given this run of its handler a result: the step's run, or a receipt. */
  | {
      readonly type: 'returned';
      readonly run: number;
      readonly kind: Part['kind'];
      readonly proof: unknown;
      readonly fields?: Body['fields'];
    }
  /** The user's function has thrown a passing error, inside a part. */
  | { readonly type: 'threw'; readonly run: number; readonly error: string }
  /** A part has given this run of its handler an error. */
  | { readonly type: 'rejected'; readonly run: number; readonly error: string; readonly isAnswer: boolean }
  /** A dead letter, or a producer's error, says `StepsChanged`. */
  | { readonly type: 'steps changed' }
  /** An operator gives such a command, which may be refused, or says `--keep-steps`. */
  | { readonly type: 'to be edited' | 'to be discarded' | 'kept steps' }
  /** An operator gives their word on a call. */
  | { readonly type: 'settled'; readonly made: boolean }
  /** An operator has a part tried again whose answer was final. */
  | { readonly type: 'answer withdrawn' }
  /** An operator sets out to give up one message of the job, and then hears that it is done. */
  | { readonly type: 'to be given up' | 'given up'; readonly messageId: string; readonly at: number }
  | { readonly type: 'dead-lettered' }
  /** A call to the producer begins, or resolves with its commit recorded. */
  | { readonly type: 'called' | 'resolved' }
  /** `since` is the length of the history when this delivery, or this call to the producer, began. */
  | { readonly type: 'acknowledged'; readonly since: number }
);

export interface Timer {
  readonly dueAt: number;
  readonly visibleAt: number;
}

/** Where in the history this first happened to the job, from `since` on; Infinity if it never did. */
export function first(history: readonly Happening[], type: Happening['type'], job: string, since = 0): number {
  const at = history.findIndex((event, index) => index >= since && event.type === type && event.job === job);
  return at < 0 ? Infinity : at;
}

/** Each time that this happened, to one job or to any. */
export function all<Type extends Happening['type']>(
  history: readonly Happening[],
  type: Type,
  job?: string,
): (Happening & { type: Type })[] {
  return history.filter(
    (event): event is Happening & { type: Type } => event.type === type && event.job === (job ?? event.job),
  );
}

export function isDiscarded({ history, ending }: Evidence, { id }: { id: string }): boolean {
  return first(history, 'to be discarded', id) < Infinity && !ending.deadLetters.has(id);
}

/** How a consumer and its queue were set up. */
export interface ConsumerRules {
  readonly maxAttempts: number;
  readonly maxWaitMs: number;
  readonly maxReceiveCount: number;
  readonly retentionMs: number;
  /** The bounds of its backoff. */
  readonly firstDelayMs: number;
  readonly longestDelayMs: number;
  /** It has a route for each type of job. */
  readonly hasRoutes: boolean;
}

export interface Invocation {
  readonly queue: QueueName;
  readonly requestId: string;
  readonly deliveries: readonly Delivery[];
  readonly startedAt: number;
  endedAt: number;
  death?: 'killed by a message' | 'crashed or timed out';
  /** What went wrong around it, through no fault of its messages. */
  readonly hinderedBy: ('dynamodb' | 'sqs' | 'postgres' | 'lambda')[];
}

export interface Delivery {
  readonly job: string;
  readonly messageId: string;
  readonly receiptHandle: string;
  readonly receiveCount: number;
  readonly sentAt: number;
  readonly tries: Try[];
  /** The last that the store heard of this delivery, before the next, is that it was about to run. */
  leftMarked?: boolean;
}

/** An error that may pass: a false condition, `RetryLater`, one that says that it is a dependency's, or any other. */
export type Passing = 'own' | 'later' | "dependency's" | 'unmarked';

export type Answer = 'committed' | 'refused' | 'out of bounds';

/** One run of a handler. */
export interface Try {
  readonly startedAt: number;
  end: 'staged' | 'threw' | 'refused for good' | 'hung' | 'killed' | 'cut off';
  /** The passing errors that it met, caught or not. */
  readonly errors: Passing[];
  endedAt?: number;
  /** The delay of the `RetryLater` that it ended with. */
  askedMs?: number;
  /** DynamoDB's answers to what it staged. A request that lands late can commit after its retry was refused. */
  readonly answers: Answer[];
}

export type DeadLetter = {
  readonly job: string;
  readonly queue: QueueName;
  readonly at: number;
  readonly reason?: string;
} & ({ readonly by: 'redrive policy'; readonly messageId: string } | ({ readonly by: 'runtime' } & OwnAccount));

/** What a dead letter of the runtime says of itself. */
export interface OwnAccount {
  readonly requestId?: string;
  readonly reason?: string;
  readonly steps?: readonly { name: string; state: string }[];
}

/** The tables and queues once the run is over. */
export interface Ending {
  readonly timesApplied: ReadonlyMap<string, number>;
  readonly balances: ReadonlyMap<string, number>;
  /** By the id of the job whose books they are. */
  readonly debits: ReadonlyMap<string, number>;
  readonly stock: number;
  readonly tank: number;
  /** By the id of the job that booked it. */
  readonly seats: ReadonlyMap<string, number>;
  /** When the faults stopped. */
  readonly quietAt: number;
  readonly deadLetters: ReadonlySet<string>;
  /** Messages still queued, records that will never expire, and work still running. */
  readonly unfinished: readonly string[];
  /** Unhandled rejections, and invocations that ran into Lambda's timeout of their own accord. */
  readonly accidents: readonly string[];
}
