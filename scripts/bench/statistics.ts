export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

/** The median of the ratios of values that were measured side by side, so that a busy moment cancels out. */
export function pairedRatio(values: readonly number[], others: readonly number[]): number {
  return median(values.map((value, at) => value / (others[at] as number)));
}

/** Each round starts with another entry, so that none always runs behind the same one. */
export function inTurn<T>(entries: readonly T[], round: number): T[] {
  const first = Math.abs(round) % entries.length;
  return [...entries.slice(first), ...entries.slice(0, first)];
}
