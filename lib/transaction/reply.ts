import type { CancellationReason, TransactionCanceledException } from '@aws-sdk/client-dynamodb';
import type { Item } from '../store/items.js';
import { OnceError } from '../support/errors.js';
import type { Action } from './actions.js';

/** What DynamoDB's answer to a transaction means for one of its messages. */
export type Reply =
  | { readonly kind: 'committed' }
  | { readonly kind: 'unknown'; readonly error: Error }
  | { readonly kind: 'recorded'; readonly stored: Item | undefined }
  | { readonly kind: 'contended' | 'throttled'; readonly error: Error }
  | { readonly kind: 'stale' }
  | { readonly kind: 'failed'; readonly error: Error }
  /** The fault lies with one of several messages, and nothing says which. */
  | { readonly kind: 'split' }
  /** The fault lies with another message. */
  | { readonly kind: 'resend' };

interface Reported extends CancellationReason {
  /** Several messages' increments were summed into this action. */
  readonly shared: boolean;
}

const THROTTLING_CODES = ['ThrottlingError', 'ProvisionedThroughputExceeded'];
// The text of these errors can quote the request.
const QUOTING_ERRORS = ['ValidationException', 'SerializationException'];

// The wording varies by Region, so these are fragments. Any other text is taken for the deployer's fault, and retried.
const NEVER_VALID =
  /multiple operations on one item|empty (string|binary) value|size.* exceeded|exceeded.* size|larger than|less than or equal to 100|overflow|underflow|significant digits|nesting levels|too many operators/i;

export function cancellationReasons(error: Error): CancellationReason[] | undefined {
  if (error.name !== 'TransactionCanceledException') return undefined;
  const reasons = (error as TransactionCanceledException).CancellationReasons;
  return reasons?.some(isFault) ? reasons : undefined;
}

/** After anything but a plain refusal, the transaction may have committed, or may yet. */
export function isOutcomeUnknown(error: Error): boolean {
  const status = (error as Partial<TransactionCanceledException>).$metadata?.httpStatusCode ?? 0;
  const refused = (status >= 400 && status < 500) || error.name === 'TransactionCanceledException';
  return !refused || error.name === 'TransactionInProgressException';
}

/** For an error that points at no action. */
export function replyToAll(error: Error, alone: boolean): Reply {
  if (error.name === 'TransactionConflictException') return { kind: 'contended', error };
  return alone ? { kind: 'failed', error: withoutQuotes(error, 'this transaction') } : { kind: 'split' };
}

/** Moves a text of DynamoDB's that may quote a message body out of what is logged. */
export function withoutQuotes(error: Error, request: string): Error {
  if (!QUOTING_ERRORS.includes(error.name)) return error;
  const options = { cause: error, detail: error.message };
  return NEVER_VALID.test(error.message)
    ? new OnceError('InvalidTransaction', `DynamoDB can never accept ${request}.`, options)
    : new OnceError('WriteRefused', `DynamoDB refused ${request} with ${error.name}.`, options);
}

/**
 * Reads one message's reasons, given in the order of its actions. The order of the questions matters: a duplicate's
 * business conditions are often false, and beside a conflict or a stale read a false condition proves nothing.
 */
export function replyToOne(actions: readonly Action[], reasons: readonly Reported[]): Reply {
  if (reasons[0]?.Code === 'ConditionalCheckFailed') return { kind: 'recorded', stored: reasons[0].Item };
  const faults = actions.flatMap((action, at) =>
    reasons[at] && isFault(reasons[at]) ? [{ action, ...reasons[at] }] : [],
  );

  const throttled = faults.find(({ Code }) => THROTTLING_CODES.includes(Code as string));
  const contended = throttled ?? faults.find(({ Code }) => Code === 'TransactionConflict');
  if (contended) {
    const message = `${contended.action.label} kept meeting ${contended.Code}.`;
    return {
      kind: throttled ? 'throttled' : 'contended',
      error: new OnceError('Contended', message, { detail: `Item: ${contended.action.item}` }),
    };
  }
  const falseConditions = faults.filter(({ Code }) => Code === 'ConditionalCheckFailed');
  if (falseConditions.some(({ action, Item }) => action.isStale?.(Item))) return { kind: 'stale' };

  // A condition that may come true goes first: the others may only be false because an earlier event is late.
  const { action } = falseConditions.find((fault) => !fault.action.deadLetterIfFalse) ?? falseConditions[0] ?? {};
  if (action) {
    const options = { permanent: action.deadLetterIfFalse, detail: `Item: ${action.item}` };
    return {
      kind: 'failed',
      error: new OnceError('ConditionFailed', `The condition of ${action.label} was false.`, options),
    };
  }
  const [fault] = faults;
  if (!fault) return { kind: 'resend' };
  if (fault.shared) return { kind: 'split' };
  const name =
    fault.Code === 'ValidationError' && NEVER_VALID.test(fault.Message ?? '') ? 'InvalidTransaction' : 'WriteRefused';
  const message = `DynamoDB refused ${fault.action.label} with ${fault.Code}.`;
  return {
    kind: 'failed',
    error: new OnceError(name, message, { detail: `${fault.Message} Item: ${fault.action.item}` }),
  };
}

function isFault({ Code }: CancellationReason): boolean {
  return Code !== undefined && Code !== 'None';
}
