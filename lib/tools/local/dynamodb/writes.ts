import { ServiceError } from '../errors.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { holds } from './conditions.js';
import {
  type Callback,
  ENGINE_OPTIONS,
  engine,
  type Item,
  invalid,
  startAction,
  toServiceError,
  valueProblem,
} from './engine.js';
import {
  capacityByTable,
  checkIndexKeyValues,
  checkItemSize,
  checkKeyValues,
  parseRequest,
  writeUnits,
} from './limits.js';
import { type Table, writeItem } from './table.js';
import { findTable } from './table-operations.js';

export type WriteAction = 'putItem' | 'updateItem' | 'deleteItem';

/** A request that is valid in itself. */
export interface Write {
  action: WriteAction;
  data: Wire;
  table: Table;
  returnsOldOnFailure: boolean;
}

/** What a write would do. Nothing is stored until it is applied. */
export interface Change {
  table: Table;
  key: string;
  old: Item | undefined;
  item: Item | undefined;
  output: Wire;
}

export function parseWrite(world: World, action: WriteAction, input: Wire): Write {
  const data = parseRequest(action, input);
  const table = findTable(world, data.TableName);
  checkKeyValues(table.description, data.Item ?? data.Key);
  return { action, data, table, returnsOldOnFailure: input.ReturnValuesOnConditionCheckFailure === 'ALL_OLD' };
}

/** The key of the item that a write touches; throws if it does not fit the table's schema. */
export function keyOf({ data, table: { description } }: Pick<Write, 'data' | 'table'>): string {
  const error = data.Item ? engine.validateItem(data.Item, description) : engine.validateKey(data.Key, description);
  if (error) throw toServiceError(error);
  return engine.createKey(data.Item ?? data.Key, description);
}

/** Names an item across tables. */
export function itemId(table: Table, key: string): string {
  return `${table.description.TableId}/${key}`;
}

export function evaluate(write: Write, key: string): Change {
  const { action, data, table } = write;
  const old = table.rows.items.get(key);
  if (data._condition && !holds(data._condition.expression, old ?? {})) {
    const fields = write.returnsOldOnFailure && old ? { Item: structuredClone(old) } : {};
    throw new ServiceError('ConditionalCheckFailedException', 'The conditional request failed', fields);
  }

  const change: Change = { table, key, old, item: undefined, output: {} };
  const request = {
    ...data,
    // A new item grows out of the key, and must not inherit attributes such as `constructor`.
    Key: data.Key && Object.assign(Object.create(null), data.Key),
    _condition: undefined,
    _updates: data._updates && { ...data._updates, sections: mendUpdate(data._updates.sections) },
  };
  startAction(action, recordingStore(change), request, (error, output = {}) => {
    if (error) throw toServiceError(error);
    change.output = output;
  });

  if (change.item) checkIndexKeyValues(table, change.item);
  if (change.item && action === 'updateItem') {
    checkItemSize(change.item, 'Item size to update has exceeded the maximum allowed size');
    const problem = valueProblem({ M: change.item });
    if (problem) throw invalid(problem);
  }
  return change;
}

export function apply({ table, key, item }: Change): void {
  writeItem(table, key, item);
}

/** Every part of an update refers to the item as it was. The engine adds in place and removes one element at a time. */
function mendUpdate(sections: Wire[]): Wire[] {
  const removesElement = ({ type, path }: Wire): boolean => type === 'remove' && typeof path.at(-1) === 'number';
  const addAsSet = (section: Wire): Wire => {
    if (section.type !== 'add' || section.attrType !== 'N') return section;
    const current = { type: 'function', name: 'if_not_exists', args: [section.path, { N: '0' }] };
    return { ...section, type: 'set', val: { type: 'add', args: [current, section.val] } };
  };
  return [
    ...sections.filter((section) => !removesElement(section)).map(addAsSet),
    ...sections.filter(removesElement).sort((a, b) => b.path.length - a.path.length || b.path.at(-1) - a.path.at(-1)),
  ];
}

/** A store that shows the engine one item and notes what it would write in its place. */
function recordingStore(change: Change): Wire {
  const discard = (...args: unknown[]): void => (args.at(-1) as Callback)();
  return {
    options: ENGINE_OPTIONS,
    getTable: (_name: string, done: Callback) => done(null, change.table.description),
    getIndexDb: () => ({ put: discard, del: discard }),
    getItemDb: () => ({
      lock: (_key: string, run: (release: (done: Callback) => Callback) => void) => run((done) => done),
      get: (_key: string, done: Callback) => done(null, change.old),
      del: discard,
      put(_key: string, item: Item, done: Callback) {
        change.item = item;
        done();
      },
    }),
  };
}

function evaluateAlone(world: World, action: WriteAction, input: Wire): Change {
  const write = parseWrite(world, action, input);
  const key = keyOf(write);
  if (world.state.heldItems.has(itemId(write.table, key))) {
    throw new ServiceError('TransactionConflictException', 'Transaction is ongoing for the item');
  }
  return evaluate(write, key);
}

function singleWrite(action: WriteAction): Operations[string] {
  return (world, input) => {
    const change = evaluateAlone(world, action, input);
    apply(change);
    return change.output;
  };
}

export const writeOperations: Operations = {
  PutItem: singleWrite('putItem'),
  UpdateItem: singleWrite('updateItem'),
  DeleteItem: singleWrite('deleteItem'),

  BatchWriteItem(world, input) {
    const requests = Object.entries<Wire[]>(input.RequestItems ?? {}).flatMap(([TableName, entries]) =>
      entries.map((entry): Wire => ({ TableName, Item: entry.PutRequest?.Item, Key: entry.DeleteRequest?.Key })),
    );
    if (requests.length < 1 || requests.length > 25) throw invalid('BatchWriteItem takes 1 to 25 requests');
    const changes = requests.map((request) => evaluateAlone(world, request.Item ? 'putItem' : 'deleteItem', request));
    if (new Set(changes.map(({ table, key }) => itemId(table, key))).size < changes.length) {
      throw invalid('Provided list of item keys contains duplicates');
    }
    changes.forEach(apply);
    const charges = changes.map(({ table, old, item }) => ({ table, units: writeUnits(old, item) }));
    return { UnprocessedItems: {}, ConsumedCapacity: capacityByTable(input, charges) };
  },
};
