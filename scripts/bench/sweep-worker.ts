import { sweeperHandler } from 'sqs-once';

/** Scheduled runs, back to back, until one finds nothing. */
export async function handler(timeoutMs) {
  const runs = [];
  do {
    const start = Date.now();
    const { sent } = await sweeperHandler({}, { getRemainingTimeInMillis: () => start + timeoutMs - Date.now() });
    runs.push({ sent, ms: Date.now() - start });
  } while (runs.at(-1).sent > 0);
  return { runs, peakMb: Math.round(process.resourceUsage().maxRSS / 1024) };
}
