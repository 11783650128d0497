import deleteItem from 'dynalite/actions/deleteItem.js';
import putItem from 'dynalite/actions/putItem.js';
import query from 'dynalite/actions/query.js';
import scan from 'dynalite/actions/scan.js';
import updateItem from 'dynalite/actions/updateItem.js';
import helpers from 'dynalite/db/index.js';
import batchGetItemRules from 'dynalite/validations/batchGetItem.js';
import createTableRules from 'dynalite/validations/createTable.js';
import deleteItemRules from 'dynalite/validations/deleteItem.js';
import getItemRules from 'dynalite/validations/getItem.js';
import validations from 'dynalite/validations/index.js';
import listTablesRules from 'dynalite/validations/listTables.js';
import putItemRules from 'dynalite/validations/putItem.js';
import queryRules from 'dynalite/validations/query.js';
import scanRules from 'dynalite/validations/scan.js';
import updateItemRules from 'dynalite/validations/updateItem.js';
import { ServiceError } from '../errors.js';
import type { Wire } from '../types.js';

// dynalite has no types, and its public entry is an HTTP server on an asynchronous store. Its validations and actions
// take the store as an argument, though, and run synchronously on one that calls back at once.
const ACTIONS: Wire = { deleteItem, putItem, query, scan, updateItem };
const RULES: Wire = {
  batchGetItem: batchGetItemRules,
  createTable: createTableRules,
  deleteItem: deleteItemRules,
  getItem: getItemRules,
  listTables: listTablesRules,
  putItem: putItemRules,
  query: queryRules,
  scan: scanRules,
  updateItem: updateItemRules,
};

/** Attribute names to attribute values. Never changed once it is stored. */
export type Item = Record<string, Wire>;

interface EngineError extends Error {
  body?: { __type: string; message?: string; Message?: string };
}

export type Callback = (error?: EngineError | null, output?: Wire) => void;

interface EngineHelpers {
  validateKey(key: Item, table: Wire): EngineError | undefined;
  validateItem(item: Item, table: Wire): EngineError | undefined;
  createKey(item: Item, table: Wire): string;
  createIndexKey(item: Item, table: Wire, keySchema: Wire[]): string;
  compare(operator: string, value: Wire | undefined, operands: (Wire | undefined)[]): boolean;
  mapPaths(paths: unknown[], item: Item): Item;
}

export const engine: EngineHelpers = helpers;

export const MAX_ITEM_BYTES = 400 * 1024;
export const ENGINE_OPTIONS = { maxItemSize: MAX_ITEM_BYTES };

export function invalid(message: string): ServiceError {
  return new ServiceError('ValidationException', message);
}

export function toServiceError(error: EngineError): Error {
  const { body } = error;
  return body ? new ServiceError(body.__type.replace(/^.*#/, ''), body.message ?? body.Message ?? '') : error;
}

/** Returns the input with its numbers normalised and its expressions parsed (`_condition`, `_updates` and so on). */
export function parseInput(action: string, input: Wire): Wire {
  const { types, custom } = RULES[action];
  try {
    const data = validations.checkTypes({ ...input }, types);
    validations.checkValidations(data, types, custom, { options: ENGINE_OPTIONS });
    return data;
  } catch (error) {
    throw toServiceError(error as EngineError);
  }
}

/** The engine's own check of one attribute value: number range and precision among others. */
export function valueProblem(value: Wire): string | undefined {
  return validations.validateAttributeValue(value);
}

export function startAction(action: string, store: Wire, data: Wire, callback: Callback): void {
  ACTIONS[action](store, data, callback);
}
