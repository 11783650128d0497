import type { VNode } from 'preact';

// Every time on the page is in UTC, as it is in the commands' output.

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export function iso(time: string | number): string {
  return new Date(time).toISOString();
}

/** With the date, unless that is today's. */
export function clock(time: string | number): string {
  const [date, rest = ''] = iso(time).split('T');
  return `${iso(Date.now()).startsWith(`${date}T`) ? '' : `${date} `}${rest.slice(0, 8)}`;
}

/** In its two largest units, such as `1 h 53 min`. */
export function duration(ms: number): string {
  const largest = UNITS.findIndex(([, length]) => ms >= length);
  const parts = UNITS.map(([unit, length], at) => ({
    unit,
    amount: Math.floor((ms % (UNITS[at - 1]?.[1] ?? Infinity)) / length),
  }));
  const shown = parts.slice(largest, largest + 2).filter(({ amount }) => amount > 0);
  return shown.map(({ unit, amount }) => `${amount} ${unit}`).join(' ') || '0 s';
}

export function ago(time: string | number): string {
  const ms = Date.now() - new Date(time).getTime();
  return ms < -1000 ? `in ${duration(-ms)}` : `${duration(Math.max(0, ms))} ago`;
}

export function Time({ of }: { of: string | number }): VNode {
  return (
    <time dateTime={iso(of)} title={iso(of)}>
      {clock(of)}
    </time>
  );
}
