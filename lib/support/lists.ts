/** Splits in order, so that no chunk has more than `count` items or, unless it is a single item, `bytes` bytes. */
export function chunks<T>(
  items: Iterable<T>,
  count: number,
  bytes = Number.POSITIVE_INFINITY,
  sizeOf: (item: T) => number = () => 0,
): T[][] {
  const result: T[][] = [];
  let filled = 0;
  for (const item of items) {
    const size = sizeOf(item);
    const last = result.at(-1);
    if (last && last.length < count && filled + size <= bytes) {
      last.push(item);
      filled += size;
    } else {
      result.push([item]);
      filled = size;
    }
  }
  return result;
}

export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** Works on up to `limit` items at once. Unlike p-limit it queues nothing, which counts where each message is an item. */
export function forEachAtMost<T>(
  limit: number,
  items: readonly T[],
  work: (item: T) => Promise<void>,
): Promise<unknown> {
  const waiting = items.values();
  return Promise.all(
    items.slice(0, limit).map(async () => {
      for (const item of waiting) await work(item);
    }),
  );
}

export function sum<T>(items: readonly T[], sizeOf: (item: T) => number): number {
  return items.reduce((total, item) => total + sizeOf(item), 0);
}
