import type { Wire } from './types.js';

/** An error reply. The SDK surfaces it under `name`, with the extra fields; the HTTP status defaults to 400. */
export class ServiceError extends Error {
  readonly status: number;
  readonly fields: Wire;

  constructor(name: string, message: string, { status = 400, ...fields }: { status?: number } & Wire = {}) {
    super(message);
    Object.assign(this, fields);
    this.name = name;
    this.status = status;
    this.fields = fields;
  }
}

/** Thrown by an interceptor to drop the connection: before `next()` the request is lost, after it the reply. */
export class ConnectionCut extends Error {
  override readonly name = 'ConnectionCut';
  /** What makes the SDK retry it, where there is no socket to reset. */
  readonly code = 'ECONNRESET';

  constructor() {
    super('socket hang up');
  }
}

/** Runs one entry of a batch, whose refusal must not fail the others. */
export function orRefusal<Result>(run: () => Result): Result | ServiceError {
  try {
    return run();
  } catch (error) {
    if (error instanceof ServiceError) return error;
    throw error;
  }
}
