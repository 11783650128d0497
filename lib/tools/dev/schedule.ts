import { Cron } from 'croner';

const UNIT_SECONDS: Readonly<Record<string, number>> = { minute: 60, hour: 3600, day: 86_400 };

/** Calls `fire` as EventBridge's `rate(…)` or `cron(…)` says. Returns a function that stops it. */
export function startSchedule(expression: string, fire: () => void): () => void {
  const [, count, unit = ''] = /^rate\((\d+) (minute|hour|day)s?\)$/.exec(expression) ?? [];
  const [, fields] = /^cron\((.+)\)$/.exec(expression) ?? [];
  if (!count && !fields) throw new Error(`The schedule "${expression}" is neither rate(…) nor cron(…).`);

  const interval = Number(count) * (UNIT_SECONDS[unit] ?? 0);
  // EventBridge has no field for seconds, counts weekdays from Sunday as 1, and takes steps such as 0/5.
  const job = fields
    ? new Cron(`0 ${fields}`, { utcOffset: 0, alternativeWeekdays: true, sloppyRanges: true }, fire)
    : new Cron('* * * * * *', { interval, utcOffset: 0, startAt: new Date(Date.now() + interval * 1000) }, fire);
  return () => job.stop();
}
