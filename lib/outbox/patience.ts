import type { Clients } from '../support/clients.js';
import { within } from '../support/time.js';

/** What is remembered of a destination whose last call was slow to fail. */
interface Silence {
  /** No call is made before this time. */
  readonly restUntil: number;
  /** Until this time a call gets only a moment. */
  fullTryAt: number;
}

const SLOW_FAILURE_MS = 1000;
const PROBE_MS = 500;
const REST_MS = 5000;
const FULL_TRY_EVERY_MS = 60_000;

// By the options of a consumer or producer, which last from one invocation to the next.
const silences = new WeakMap<Clients, Map<string, Silence>>();

/**
 * Makes a call to a destination and waits up to `patienceMs` for it. One that hangs would cost every invocation that
 * long, so it is then only probed now and again until it answers. A quick failure costs nothing and changes nothing.
 */
export async function callWithPatience<T>(
  clients: Clients,
  address: string,
  patienceMs: number,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const silent = silences.get(clients) ?? new Map<string, Silence>();
  silences.set(clients, silent);
  const startedAt = Date.now();
  const silence = silent.get(address);
  if (silence && startedAt < silence.restUntil) {
    throw new DOMException('The destination did not answer a moment ago, so it was not called.', 'TimeoutError');
  }
  const isProbe = silence !== undefined && startedAt < silence.fullTryAt;
  if (silence && !isProbe) silence.fullTryAt = startedAt + FULL_TRY_EVERY_MS;
  try {
    const answer = await within(isProbe ? PROBE_MS : patienceMs, call);
    silent.delete(address);
    return answer;
  } catch (error) {
    const now = Date.now();
    if ((error as Error).name === 'TimeoutError' || now - startedAt > SLOW_FAILURE_MS) {
      // A single lost request is followed by a probe at once, and so delays nothing else.
      const first = { restUntil: now, fullTryAt: now + FULL_TRY_EVERY_MS };
      silent.set(address, silence ? { ...silence, restUntil: now + REST_MS } : first);
    }
    throw error;
  }
}
