import { Stream } from 'node:stream';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { holds } from './conditions.js';
import { type Callback, engine, type Item, invalid, parseInput, startAction, toServiceError } from './engine.js';
import { capacityByTable, checkKeyValues, itemBytes, parseRequest, readUnits } from './limits.js';
import { indexKey, itemsIn, type KeyRange, type Rows, type Table } from './table.js';
import { findTable } from './table-operations.js';
import { keyOf } from './writes.js';

const MAX_BATCH_BYTES = 16 * 1024 * 1024;

/** Two operands that the engine finds equal, in place of a filter that it would misjudge. */
const ALWAYS = { type: '=', args: [{ BOOL: true }, { BOOL: true }] };

export const readOperations: Operations = {
  GetItem(world, input) {
    const data = parseRequest('getItem', input);
    const { item, ...charge } = read(findTable(world, data.TableName), data);
    return { Item: item, ConsumedCapacity: capacityByTable(input, [charge])?.[0] };
  },

  BatchGetItem(world, input) {
    const { RequestItems } = parseInput('batchGetItem', input);
    const Responses: Record<string, Item[]> = Object.create(null);
    const UnprocessedKeys: Wire = Object.create(null);
    const charges = [];
    let bytes = 0;
    for (const [name, request] of Object.entries<Wire>(RequestItems)) {
      const table = findTable(world, name);
      const items: Item[] = [];
      const Keys: Item[] = [];
      // DynamoDB promises no order. Reversing exposes code that expects one, and is the same in every run.
      for (const Key of request.Keys.toReversed()) {
        const found = read(table, { ...request, Key });
        bytes += itemBytes(found.item);
        if (bytes > MAX_BATCH_BYTES) {
          Keys.push(Key);
          continue;
        }
        charges.push(found);
        if (found.item) items.push(found.item);
      }
      Responses[name] = items;
      if (Keys.length > 0) UnprocessedKeys[name] = { ...input.RequestItems[name], Keys };
    }
    return { Responses, UnprocessedKeys, ConsumedCapacity: capacityByTable(input, charges) };
  },

  Query: (world, input) => readPage(world, 'query', input),
  Scan: (world, input) => readPage(world, 'scan', input),
};

export function read(table: Table, data: Wire): { table: Table; item: Item | undefined; units: number } {
  checkKeyValues(table.description, data.Key);
  const item = table.rows.items.get(keyOf({ table, data }));
  return { table, item: item && project(data, item), units: readUnits(item) / (data.ConsistentRead ? 1 : 2) };
}

function project(data: Wire, item: Item): Item {
  const paths = data._projection?.paths ?? data.AttributesToGet;
  return paths ? engine.mapPaths(paths, item) : item;
}

/** The engine finds the page; its filter and projection are applied here. */
async function readPage(world: World, action: 'query' | 'scan', input: Wire): Promise<Wire> {
  const data = parseRequest(action, input);
  checkSegments(data);
  const table = findTable(world, data.TableName);
  const countOnly = data.Select === 'COUNT';
  const request = {
    ...data,
    Select: countOnly ? undefined : data.Select,
    AttributesToGet: undefined,
    _projection: undefined,
    _filter: data._filter && { ...data._filter, expression: ALWAYS },
  };
  const page = await runOnRows(action, table, request);
  const items: Item[] = page.Items.filter((item: Item) => !data._filter || holds(data._filter.expression, item));
  return { ...page, Count: items.length, Items: countOnly ? undefined : items.map((item) => project(data, item)) };
}

function checkSegments({ Segment, TotalSegments }: Wire): void {
  if ((Segment === undefined) !== (TotalSegments === undefined)) {
    const [absent, present] = Segment === undefined ? ['Segment', 'TotalSegments'] : ['TotalSegments', 'Segment'];
    throw invalid(
      `The ${absent} parameter is required but was not present in the request when parameter ${present} is present`,
    );
  }
  if (Segment >= TotalSegments) {
    throw invalid(
      'The Segment parameter is zero-based and must be less than parameter TotalSegments: ' +
        `Segment: ${Segment} is not less than TotalSegments: ${TotalSegments}`,
    );
  }
}

function runOnRows(action: string, table: Table, data: Wire): Promise<Wire> {
  const index = table.indexes.get(data.IndexName);
  const rows: Rows = index?.rows ?? table.rows;
  const stream = new Stream();
  let range: KeyRange | undefined;
  let full = false;
  // The engine's way of saying that its page is full.
  Object.assign(stream, { destroy: () => (full = true) });
  const database = {
    get: (key: string, done: Callback) => done(null, table.rows.items.get(key)),
    createValueStream(wanted: KeyRange) {
      range = wanted;
      return stream;
    },
  };
  const store = {
    getTable: (_name: string, done: Callback) => done(null, table.description),
    getItemDb: () => database,
    getIndexDb: () => database,
  };

  return new Promise((resolve, reject) => {
    startAction(action, store, data, (error, page = {}) => (error ? reject(toServiceError(error)) : resolve(page)));
    if (!range) return;
    if (index && data.ExclusiveStartKey) {
      range[range.reverse ? 'lt' : 'gt'] = indexKey(table, index.definition, data.ExclusiveStartKey);
    }
    for (const item of itemsIn(rows, range)) {
      if (full) break;
      stream.emit('data', item);
    }
    stream.emit('end');
  });
}
