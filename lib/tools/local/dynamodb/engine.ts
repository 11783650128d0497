import { createRequire } from 'node:module';
import { ServiceError } from '../errors.js';
import type { Wire } from '../types.js';

// dynalite has no types, and its public entry is an HTTP server on an asynchronous store. Its validations and actions
// take the store as an argument, though, and run synchronously on one that calls back at once.
const require = createRequire(import.meta.url);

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

export const engine: EngineHelpers = require('dynalite/db/index.js');
const validations = require('dynalite/validations/index.js');

export const MAX_ITEM_BYTES = 400 * 1024;
export const ENGINE_OPTIONS = { maxItemSize: MAX_ITEM_BYTES };

const modules = new Map<string, unknown>();

function load<Module>(path: string): Module {
  if (!modules.has(path)) modules.set(path, require(`dynalite/${path}.js`));
  return modules.get(path) as Module;
}

export function invalid(message: string): ServiceError {
  return new ServiceError('ValidationException', message);
}

export function toServiceError(error: EngineError): Error {
  const { body } = error;
  return body ? new ServiceError(body.__type.replace(/^.*#/, ''), body.message ?? body.Message ?? '') : error;
}

/** Returns the input with its numbers normalised and its expressions parsed (`_condition`, `_updates` and so on). */
export function parseInput(action: string, input: Wire): Wire {
  const { types, custom } = load<Wire>(`validations/${action}`);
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
  load<(store: Wire, data: Wire, callback: Callback) => void>(`actions/${action}`)(store, data, callback);
}
