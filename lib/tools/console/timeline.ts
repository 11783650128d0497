import type { Selection } from '../operations/selection.js';
import type { Timeline } from './protocol.js';
import type { Hit } from './reading.js';

const STEPS = 48;
const STEP_SECONDS = [1, 5, 15, 30, ...[1, 2, 3, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => 60 * minutes)];
const DAY_MS = 86_400_000;

/** Covers the chosen times, or else all from the oldest hit until now, in the finest round steps that do. */
export function timelineOf(hits: readonly Hit[], groups: readonly string[], { since, until }: Selection): Timeline {
  const end = until ?? hits.reduce((latest, { sentAt }) => Math.max(latest, sentAt), Date.now());
  const first = since ?? hits.reduce((earliest, { sentAt }) => Math.min(earliest, sentAt), end - (STEPS - 1) * 1000);
  const least = (end - first) / (STEPS - 1);
  const stepMs =
    STEP_SECONDS.map((seconds) => seconds * 1000).find((ms) => ms >= least) ?? Math.ceil(least / DAY_MS) * DAY_MS;
  const start = Math.floor(first / stepMs) * stepMs;
  const steps = Math.max(1, Math.floor((end - start) / stepMs) + 1);

  const series = [...groups, undefined].map((group) => ({ group, perStep: new Array<number>(steps).fill(0) }));
  for (const { sentAt, group } of hits) {
    const { perStep } = series.at(groups.indexOf(group)) as (typeof series)[number];
    const step = Math.floor((sentAt - start) / stepMs);
    perStep[step] = (perStep[step] as number) + 1;
  }
  return { start, stepMs, series };
}
