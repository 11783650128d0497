import type { MessageOutcome } from '../../../consumer/report.js';
import type { ContextFields } from '../../local/lambda/context.js';

export interface Invocation {
  readonly event: unknown;
  readonly context: ContextFields;
  /** By the real clock. */
  readonly deadline: number;
  /** How far the local services' clock has been advanced. */
  readonly clockOffset: number;
}

export type RuntimeMessage =
  | { readonly type: 'outcome'; readonly outcome: MessageOutcome }
  | { readonly type: 'late-staging'; readonly message: string }
  /** The answer to loading the handler, and then to each invocation. */
  | { readonly type: 'done'; readonly payload: string }
  | { readonly type: 'error'; readonly name: string; readonly message: string };
