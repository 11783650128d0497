// What the runtime, the constructs and the test harness must agree on.

export const DEFAULT_MAX_ATTEMPTS = 8;
export const DEFAULT_MAX_WAIT_SECONDS = 86_400;
export const DEFAULT_BACKOFF = { baseSeconds: 20, maxSeconds: 900 };
/** AWS's advice for a queue's visibility timeout, as a multiple of its function's timeout. */
export const VISIBILITY_PER_TIMEOUT = 6;
/** The redrive policy's margin, for receives that end in a crash, a throttle or a refused DLQ send. */
export const SPARE_RECEIVES = 3;

/** On FIFO, the last message of a batch is received and held back at every attempt of those before it. */
export function receivesPerAttempt(fifo: boolean, batchSize: number): number {
  return fifo ? batchSize : 1;
}
