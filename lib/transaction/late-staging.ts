import { channel } from 'node:diagnostics_channel';
import type { OnceError } from '../support/errors.js';
import { errorFields, type Logger, log } from '../support/logger.js';
import { emitMetrics } from '../support/metrics.js';

export const LATE_STAGING_CHANNEL = 'sqs-once:late-staging';

export type Dimensions = Readonly<Record<string, string>>;

const lateStagings = channel(LATE_STAGING_CHANNEL);

export function announceLateStaging(error: OnceError): void {
  lateStagings.publish({ error });
}

/** The messages whose handlers used `tx` after they had returned. */
export class LateMessages {
  /** By `pk`. */
  readonly errors = new Map<string, OnceError>();
  #closed = false;

  constructor(
    private readonly logger: Logger | undefined,
    private readonly dimensions: Dimensions,
  ) {}

  add(pk: string, error: OnceError): void {
    if (this.#closed) this.#report(pk, error);
    else if (!this.errors.has(pk)) this.errors.set(pk, error);
  }

  /** For an error that reaches the caller in another way. */
  withdraw(pk: string, error: OnceError): void {
    if (this.errors.get(pk) === error) this.errors.delete(pk);
  }

  close(): void {
    this.#closed = true;
    for (const [pk, error] of this.errors) this.#report(pk, error);
  }

  #report(pk: string, error: OnceError): void {
    const message = 'A handler staged work after it had returned, and that work was not committed';
    log(this.logger, 'error', { message, pk, ...errorFields(error) });
    emitMetrics(this.dimensions, { LateStaging: 1 });
  }
}
