import { sweeperHandler } from 'sqs-once';

export interface Sweeps {
  readonly runs: readonly { readonly sent: number; readonly ms: number }[];
  readonly peakMb: number;
}

/** Scheduled runs, back to back, until one finds nothing. */
export async function handler(timeoutMs: number): Promise<Sweeps> {
  const runs: Sweeps['runs'][number][] = [];
  while (runs.at(-1)?.sent !== 0) {
    const start = Date.now();
    const { sent } = await sweeperHandler({}, { getRemainingTimeInMillis: () => start + timeoutMs - Date.now() });
    runs.push({ sent, ms: Date.now() - start });
  }
  return { runs, peakMb: Math.round(process.resourceUsage().maxRSS / 1024) };
}
