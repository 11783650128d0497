const LONGEST_TIMER_MS = 2 ** 31 - 1;

interface Sleeper {
  topic: string | undefined;
  wake(): void;
}

/** Real time plus an offset. It reads the global `Date` and timers at each use, so fake timers drive it too. */
export class Clock {
  offset = 0;
  readonly #sleepers = new Set<Sleeper>();
  #stopped = false;

  get stopped(): boolean {
    return this.#stopped;
  }

  now(): number {
    return Date.now() + this.offset;
  }

  advance(ms: number): void {
    if (!Number.isFinite(ms) || ms < 0) throw new RangeError(`The clock only advances by 0 ms or more, not ${ms}.`);
    this.offset += Math.ceil(ms);
    this.wake();
  }

  /** Resolves at `time`, or sooner when something has changed: callers look again and go back to sleep. */
  sleepUntil(time: number, topic?: string, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', wake);
        this.#sleepers.delete(sleeper);
        resolve();
      };
      const sleeper = { topic, wake };
      // No timer for an endless wait, so that running all fake timers comes to an end.
      const delay = Math.min(Math.max(time - this.now(), 0), LONGEST_TIMER_MS);
      const timer = time === Infinity ? undefined : setTimeout(wake, delay);
      signal?.addEventListener('abort', wake);
      this.#sleepers.add(sleeper);
    });
  }

  /** Wakes those who wait on `topic`, or everybody. */
  wake(topic?: string): void {
    for (const sleeper of this.#sleepers) if (topic === undefined || sleeper.topic === topic) sleeper.wake();
  }

  stop(): void {
    this.#stopped = true;
    this.wake();
  }
}
