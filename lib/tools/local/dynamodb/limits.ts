// The limits that the engine lacks, or counts in UTF-16 code units where DynamoDB counts UTF-8 bytes.
import type { Wire } from '../types.js';
import { type Item, invalid, MAX_ITEM_BYTES, parseInput } from './engine.js';
import { keyNames, type Table } from './table.js';
import { tableNameOf } from './table-operations.js';

const MAX_DEPTH = 32;
const EXPRESSIONS = ['Condition', 'Update', 'KeyCondition', 'Filter', 'Projection'].map((kind) => `${kind}Expression`);

const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

/** Throws if the item is nested too deeply. */
export function itemBytes(item: Item = {}, depth = 1): number {
  return sum(Object.entries(item).map(([name, value]) => Buffer.byteLength(name) + valueBytes(value, depth)));
}

function valueBytes(value: Wire, depth: number): number {
  if (depth > MAX_DEPTH) throw invalid('Nesting Levels have exceeded supported limits');
  if (value.S !== undefined) return Buffer.byteLength(value.S);
  if (value.B !== undefined) return Buffer.byteLength(value.B, 'base64');
  if (value.N !== undefined) return 1 + Math.ceil(significantDigits(value.N) / 2);
  if (value.M) return 3 + Object.keys(value.M).length + itemBytes(value.M, depth + 1);
  if (value.L) return 3 + sum(value.L.map((element: Wire) => 1 + valueBytes(element, depth + 1)));
  const type = value.SS ? 'S' : value.NS ? 'N' : 'B';
  const members: string[] | undefined = value[`${type}S`];
  return members ? sum(members.map((member) => valueBytes({ [type]: member }, depth))) : 1;
}

function significantDigits(number: string): number {
  return /[1-9](\d*[1-9])?/.exec(number.replace('.', ''))?.[0].length ?? 0;
}

export function checkItemSize(item: Item, message = 'Item size has exceeded the maximum allowed size'): void {
  if (itemBytes(item) > MAX_ITEM_BYTES) throw invalid(message);
}

/** Checks whichever of a table's or an index's key attributes the item has. */
export function checkKeyValues(tableOrIndex: Wire, item: Item): void {
  for (const [position, name] of keyNames(tableOrIndex).entries()) {
    const value = Object.hasOwn(item, name) ? item[name] : undefined;
    if (value?.S === undefined && value?.B === undefined) continue;
    const bytes = valueBytes(value, 1);
    const index = tableOrIndex.IndexName ? ` IndexName: ${tableOrIndex.IndexName}` : '';
    const refuse = (problem: string): never => {
      throw invalid(`One or more parameter values were invalid: ${problem} Key: ${name}${index}`);
    };
    if (bytes === 0) {
      refuse(
        `The AttributeValue for a key attribute cannot contain an empty ${'S' in value ? 'string' : 'binary'} value.`,
      );
    }
    if (position === 0 && bytes > 2048) refuse('Size of hashkey has exceeded the maximum size limit of 2048 bytes.');
    if (position === 1 && bytes > 1024) {
      refuse('Aggregated size of all range keys has exceeded the size limit of 1024 bytes.');
    }
  }
}

export function checkIndexKeyValues(table: Table, item: Item): void {
  for (const { definition } of table.indexes.values()) checkKeyValues(definition, item);
}

/** Validates and parses the input of an operation on one table. */
export function parseRequest(action: string, input: Wire): Wire {
  for (const field of EXPRESSIONS) {
    const bytes = Buffer.byteLength(String(input[field] ?? ''));
    if (bytes > 4096) {
      throw invalid(
        `Invalid ${field}: Expression size has exceeded the maximum allowed size; expression size: ${bytes}`,
      );
    }
  }
  const data = parseInput(action, { ...input, TableName: tableNameOf(input.TableName) });
  const { ExpressionAttributeNames: names = {}, ExpressionAttributeValues: values = {} } = data;

  if ([...Object.keys(names), ...Object.keys(values)].some((placeholder) => placeholder.length > 255)) {
    throw invalid('An expression attribute name or value has a placeholder of more than 255 bytes');
  }
  if (itemBytes(values) + Buffer.byteLength(Object.entries(names).flat().join('')) > 2 * 1024 * 1024) {
    throw invalid('The expression attribute names and values have exceeded the maximum allowed size of 2 MB');
  }
  const operators = {
    UpdateExpression: data.UpdateExpression?.match(/[-+]|\w\s*\(/g)?.length ?? 0,
    ConditionExpression: operatorsIn(data._condition?.expression),
    FilterExpression: operatorsIn(data._filter?.expression),
  };
  for (const [field, count] of Object.entries(operators)) {
    if (count > 300) throw invalid(`Invalid ${field}: The expression contains too many operators; the maximum is 300`);
  }
  if (/\bIN\s*\(([^(),]*,){100}/i.test(data.ConditionExpression ?? data.FilterExpression ?? '')) {
    throw invalid('Invalid expression: The IN operator is provided with too many operands; the maximum is 100');
  }
  if (data.Item) checkItemSize(data.Item);
  return data;
}

/** Comparisons, functions, AND, OR and NOT all count. */
function operatorsIn(node: Wire | undefined): number {
  return node?.args ? 1 + sum(node.args.map(operatorsIn)) : 0;
}

/** The `ConsumedCapacity` of an operation on several tables, if the caller asked for it. */
export function capacityByTable(input: Wire, charges: { table: Table; units: number }[]): Wire[] | undefined {
  if (!['TOTAL', 'INDEXES'].includes(input.ReturnConsumedCapacity)) return undefined;
  return [...new Set(charges.map(({ table }) => table))].map((table) => ({
    TableName: table.description.TableName,
    CapacityUnits: sum(charges.map((charge) => (charge.table === table ? charge.units : 0))),
  }));
}

export function readUnits(item: Item | undefined): number {
  return Math.ceil(itemBytes(item) / 4096) || 1;
}

export function writeUnits(...versions: (Item | undefined)[]): number {
  return Math.ceil(Math.max(...versions.map((item) => itemBytes(item))) / 1024) || 1;
}
