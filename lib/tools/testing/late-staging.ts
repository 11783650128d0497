import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { LATE_STAGING_CHANNEL } from '../../transaction/late-staging.js';
import { sandboxes } from './sandbox.js';

// No call is left that could reject, so this becomes an uncaught exception, which fails any test runner.
subscribe(LATE_STAGING_CHANNEL, (notice) => {
  if (sandboxes.getStore()?.outlivedHarness) throw failureOf(notice);
});

/** Notices a handler that uses `tx` after it has returned. On Lambda, that work is lost. */
export class LateStaging {
  #first: Error | undefined;

  readonly #listener = (notice: unknown): void => {
    // An invocation that was cut off would not have run on, so what it does is no fault of its handler's.
    if (!sandboxes.getStore()?.dead) this.#first ??= failureOf(notice);
  };

  /** Returns the function that stops it. */
  watch(): () => void {
    subscribe(LATE_STAGING_CHANNEL, this.#listener);
    return () => void unsubscribe(LATE_STAGING_CHANNEL, this.#listener);
  }

  /** Throws if there has been any since the last check. */
  check(): void {
    const error = this.#first;
    this.#first = undefined;
    if (error) throw error;
  }
}

function failureOf(notice: unknown): Error {
  const { error: cause } = notice as { error: Error };
  const name = sandboxes.getStore()?.functionName;
  return new Error(`${name ? `"${name}"` : 'A handler'} staged work too late. ${cause.message}`, { cause });
}
