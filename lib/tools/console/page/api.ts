import { useEffect, useRef, useState } from 'preact/hooks';
import type { Progress, Reply } from '../protocol.js';

async function call<T>(
  route: string,
  request: object,
  signal: AbortSignal,
  onProgress: (progress: Progress) => void,
): Promise<T> {
  const response = await fetch(`api/${route}`, { method: 'POST', body: JSON.stringify(request), signal }).catch(() => {
    throw new Error('The console does not answer. Start it again, and open the new address.');
  });
  if (!response.ok || !response.body) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() as string;
    for (const reply of lines.map((line): Reply<T> => JSON.parse(line))) {
      if ('result' in reply) return reply.result;
      if ('error' in reply) throw new Error(reply.error);
      onProgress(reply.progress);
    }
  }
  throw new Error('The console stopped before it had finished.');
}

export interface CallState<T> {
  readonly busy: boolean;
  readonly progress?: Progress;
  /** Stays while the next call runs, so that a refresh does not blank the page. */
  readonly result?: T;
  readonly error?: string;
}

interface Call<T> extends CallState<T> {
  /** Resolves to undefined if the call failed or was stopped. */
  run(request?: object): Promise<T | undefined>;
  stop(): void;
}

/** One call at a time: a new one, or leaving the view, stops the last, and the server puts its messages back. */
export function useCall<T>(route: string): Call<T> {
  const [state, setState] = useState<CallState<T>>({ busy: false });
  const current = useRef<AbortController | undefined>(undefined);
  useEffect(() => () => current.current?.abort(), []);

  async function run(request: object = {}): Promise<T | undefined> {
    current.current?.abort();
    current.current = new AbortController();
    const { signal } = current.current;
    setState(({ result }) => ({ busy: true, result }));
    try {
      const result = await call<T>(route, request, signal, (progress) => setState((last) => ({ ...last, progress })));
      setState({ busy: false, result });
      return result;
    } catch (error) {
      if (!signal.aborted) setState({ busy: false, error: (error as Error).message });
      return undefined;
    }
  }

  function stop(): void {
    current.current?.abort();
    setState({ busy: false, error: 'Stopped. What had not moved is still in the DLQ.' });
  }

  return { ...state, run, stop };
}

export function useRepeat(action: () => unknown, everyMs: number): void {
  const latest = useRef(action);
  latest.current = action;
  useEffect(() => {
    latest.current();
    const timer = setInterval(() => document.hidden || latest.current(), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
}
