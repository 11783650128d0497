import type { QueueName } from './scenario.js';

/** What the services saw happen to a job. A history lists these in order; nothing in it is the product's own word. */
export type Happening = { readonly job: string } & (
  | { readonly type: 'arrived'; readonly queue: QueueName; readonly onceId?: string; readonly run?: number }
  | { readonly type: 'applied'; readonly run?: number }
  | { readonly type: 'dead-lettered' }
  /** `since` is the length of the history when this delivery, or this call to the producer, began. */
  | { readonly type: 'acknowledged'; readonly since: number }
);

/** The tables and queues once the run is over. */
export interface Ending {
  readonly timesApplied: ReadonlyMap<string, number>;
  readonly balances: ReadonlyMap<string, number>;
  readonly stock: number;
  readonly deadLetters: ReadonlySet<string>;
  /** Messages still queued, records that will never expire, and work still running. */
  readonly unfinished: readonly string[];
  /** Unhandled rejections, and invocations that ran into Lambda's timeout of their own accord. */
  readonly accidents: readonly string[];
}
