import type { Wire } from '../types.js';
import { engine, type Item } from './engine.js';

/** Items by the engine's sortable key. */
export interface Rows {
  sortedKeys: string[];
  items: Map<string, Item>;
}

export interface Table {
  description: Wire;
  rows: Rows;
  indexes: Map<string, { definition: Wire; rows: Rows }>;
  timeToLiveAttribute?: string;
}

export interface KeyRange {
  gt?: string;
  gte?: string;
  lt?: string;
  lte?: string;
  reverse?: boolean;
}

export function createTable(description: Wire): Table {
  const emptyRows = (): Rows => ({ sortedKeys: [], items: new Map() });
  const definitions: Wire[] = [description.GlobalSecondaryIndexes, description.LocalSecondaryIndexes].flatMap(
    (indexes) => indexes ?? [],
  );
  return {
    description,
    rows: emptyRows(),
    indexes: new Map(definitions.map((definition) => [definition.IndexName, { definition, rows: emptyRows() }])),
  };
}

/** Stores `item` under `key`, or deletes what is there, and brings the indexes up to date. */
export function writeItem(table: Table, key: string, item: Item | undefined): void {
  const old = table.rows.items.get(key);
  for (const { definition, rows } of table.indexes.values()) {
    const isIndexed = (candidate: Item): boolean =>
      keyNames(definition).every((name) => Object.hasOwn(candidate, name));
    if (old && isIndexed(old)) setRow(rows, indexKey(table, definition, old), undefined);
    if (item && isIndexed(item)) setRow(rows, indexKey(table, definition, item), project(table, definition, item));
  }
  setRow(table.rows, key, item);
}

/** The engine tells items with equal index keys apart by a 24-bit hash alone, which loses some; this adds their key. */
export function indexKey({ description }: Table, definition: Wire, item: Item): string {
  return engine.createIndexKey(item, description, definition.KeySchema) + engine.createKey(item, description);
}

export function keyNames(tableOrIndex: Wire): string[] {
  return tableOrIndex.KeySchema.map((key: Wire) => key.AttributeName);
}

export function* itemsIn({ sortedKeys, items }: Rows, { gt, gte, lt, lte, reverse }: KeyRange): Generator<Item> {
  // Appending the lowest character gives the very next key.
  const first = positionOf(sortedKeys, gt === undefined ? (gte ?? '') : `${gt}\0`);
  const end = positionOf(sortedKeys, lte === undefined ? (lt ?? '\uffff') : `${lte}\0`);
  for (let step = 0; step < end - first; step++) {
    yield items.get(sortedKeys[reverse ? end - 1 - step : first + step] as string) as Item;
  }
}

function project(table: Table, definition: Wire, item: Item): Item {
  const { ProjectionType, NonKeyAttributes = [] } = definition.Projection;
  if (ProjectionType === 'ALL') return item;
  const names = [...keyNames(table.description), ...keyNames(definition), ...NonKeyAttributes];
  return Object.fromEntries(Object.entries(item).filter(([name]) => names.includes(name)));
}

function setRow({ sortedKeys, items }: Rows, key: string, item: Item | undefined): void {
  if (item) {
    if (!items.has(key)) sortedKeys.splice(positionOf(sortedKeys, key), 0, key);
    items.set(key, item);
  } else if (items.delete(key)) {
    sortedKeys.splice(positionOf(sortedKeys, key), 1);
  }
}

/** How many keys sort before `key`. */
function positionOf(sortedKeys: string[], key: string): number {
  let low = 0;
  let high = sortedKeys.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sortedKeys[middle] as string) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}
