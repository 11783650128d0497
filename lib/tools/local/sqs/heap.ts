/** A binary min-heap of message serials that can also remove any of them in O(log n). Plain data, for snapshots. */
export interface Heap {
  entries: Entry[];
  bySerial: Map<number, Entry>;
}

interface Entry {
  serial: number;
  priority: number;
  position: number;
}

export function createHeap(): Heap {
  return { entries: [], bySerial: new Map() };
}

export function insert(heap: Heap, serial: number, priority: number): void {
  const entry = { serial, priority, position: heap.entries.length };
  heap.entries.push(entry);
  heap.bySerial.set(serial, entry);
  sift(heap.entries, entry);
}

/** Returns whether it was there. */
export function remove(heap: Heap, serial: number): boolean {
  const entry = heap.bySerial.get(serial);
  if (!entry) return false;
  heap.bySerial.delete(serial);
  const last = heap.entries.at(-1) as Entry;
  swap(heap.entries, entry, last);
  heap.entries.pop();
  if (last !== entry) sift(heap.entries, last);
  return true;
}

/** The serial with the lowest priority, if that is at most `limit`. */
export function lowest({ entries: [first] }: Heap, limit = Infinity): number | undefined {
  return first && first.priority <= limit ? first.serial : undefined;
}

function sift(entries: Entry[], entry: Entry): void {
  for (;;) {
    const parent = entry.position > 0 ? entries[(entry.position - 1) >> 1] : undefined;
    const left = entries[2 * entry.position + 1];
    const right = entries[2 * entry.position + 2];
    const child = left && right && right.priority < left.priority ? right : left;
    if (parent && entry.priority < parent.priority) swap(entries, entry, parent);
    else if (child && child.priority < entry.priority) swap(entries, entry, child);
    else return;
  }
}

function swap(entries: Entry[], a: Entry, b: Entry): void {
  [a.position, b.position] = [b.position, a.position];
  entries[a.position] = a;
  entries[b.position] = b;
}
