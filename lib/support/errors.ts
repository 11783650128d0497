/** Throw this when no retry can help. The message goes to the DLQ at once, with this error's text. */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

/** Throw this to get the message again after `seconds`. It uses up no attempt. */
export class RetryLater extends Error {
  override name = 'RetryLater';
  readonly seconds: number;

  constructor(seconds: number, message = `Retry in ${seconds} s`) {
    super(message);
    if (!Number.isFinite(seconds) || seconds < 0)
      throw new RangeError(`RetryLater needs 0 or more seconds: ${seconds}`);
    this.seconds = seconds;
  }
}

export const ERROR_NAMES = [
  'CallOutcomeUnknown',
  'CommitUnknown',
  'ConditionFailed',
  'Contended',
  'Contradiction',
  'Crashed',
  'DeadlineReached',
  'FetchFailed',
  'HeldBack',
  'InvalidMessage',
  'InvalidSettings',
  'InvalidTransaction',
  'KeyReused',
  'SchemaThrew',
  'SendFailed',
  'UnknownFormat',
  'UnknownType',
  'Waiting',
  'WriteRefused',
] as const;

export type ErrorName = (typeof ERROR_NAMES)[number];

interface OnceErrorOptions extends ErrorOptions {
  readonly permanent?: boolean;
  readonly detail?: string;
}

const ALWAYS_PERMANENT: readonly ErrorName[] = [
  'CallOutcomeUnknown',
  'InvalidMessage',
  'InvalidTransaction',
  'KeyReused',
  'UnknownType',
];

/** An error of our own. As with the AWS SDK, callers tell the kinds apart by `name`. */
export class OnceError extends Error {
  override readonly name: ErrorName;
  readonly permanent: boolean;
  readonly #detail: string | undefined;

  constructor(name: ErrorName, message: string, options: OnceErrorOptions = {}) {
    super(message, options);
    this.name = name;
    this.permanent = options.permanent ?? ALWAYS_PERMANENT.includes(name);
    this.#detail = options.detail;
  }

  /** The text with what may quote a message body. For the dead letter, which holds the body anyway; never for logs. */
  fullText(): string {
    return this.#detail ? `${this.message} ${this.#detail}` : this.message;
  }
}

export function isPermanent(error: Error): boolean {
  return error instanceof PermanentError || (error instanceof OnceError && error.permanent);
}

const NOT_THE_MESSAGES_FAULT: readonly ErrorName[] = [
  'CommitUnknown',
  'Contended',
  'DeadlineReached',
  'FetchFailed',
  'UnknownFormat',
];
const THROTTLED =
  /Throttl|ThroughputExceeded|RequestLimitExceeded|TooManyRequests|SlowDown|TransactionConflict|TransactionInProgress/;

/** Whether an AWS service was unreachable, throttled or at fault, also where a library has wrapped the SDK's error. */
export function isServiceFailure(error: unknown, depth = 0): boolean {
  if (error instanceof OnceError) return NOT_THE_MESSAGES_FAULT.includes(error.name);
  const { $metadata, name, cause } = Object(error);
  if (!$metadata) return depth < 5 && cause !== undefined && isServiceFailure(cause, depth + 1);
  const status = $metadata.httpStatusCode ?? 500;
  return status >= 500 || status === 429 || THROTTLED.test(name);
}

/** A thrown object may be a message body, so only a string is quoted. */
export function toError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  return new Error(typeof thrown === 'string' ? thrown : `A value of type ${typeof thrown} was thrown, not an Error`);
}

export function errorText(error: Error): string {
  return `${error.name}: ${error.message}`;
}

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
