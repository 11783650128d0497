import { isObject, type JsonObject } from '../../message/json.js';
import { isOptionalParts } from '../operations/letter.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import type { ConsoleService } from './service.js';

interface Kinds {
  string: string;
  number: number;
  boolean: boolean;
}

type Route = (service: ConsoleService, request: JsonObject, options: ScanOptions) => Promise<unknown>;

/** A field of the wrong type is an error, never left out: an empty selection is every message. */
export const ROUTES: Readonly<Record<string, Route>> = {
  overview: (service) => service.overview(),
  pending: (service) => service.pending(),
  letters: (service, request, options) =>
    service.letters(required(request, 'consumer', 'string'), selectionOf(request), options),
  commit(service, request) {
    const { parts } = request;
    if (!isOptionalParts(parts)) throw malformed('parts');
    return service.commit(required(request, 'consumer', 'string'), {
      tableName: required(request, 'tableName', 'string'),
      pk: optional(request, 'pk', 'string'),
      fingerprint: optional(request, 'fingerprint', 'string'),
      parts,
    });
  },
  settle: (service, request) =>
    service.settle(
      required(request, 'consumer', 'string'),
      { tableName: required(request, 'tableName', 'string'), pk: required(request, 'pk', 'string') },
      required(request, 'call', 'string'),
      optional(request, 'result', 'string'),
    ),
  payload: (service, request) =>
    service.payload(required(request, 'consumer', 'string'), {
      bucket: required(request, 'bucket', 'string'),
      key: required(request, 'key', 'string'),
    }),
  redrive(service, request, options) {
    const rate = optional(request, 'rate', 'number');
    if (rate !== undefined && rate < 0.01) throw new Error('The rate must be 0.01 or more.');
    const redrive = {
      selection: selectionOf(request),
      dryRun: required(request, 'dryRun', 'boolean'),
      body: optional(request, 'body', 'string'),
      to: optional(request, 'to', 'string'),
      force: optional(request, 'force', 'boolean'),
      outOfOrder: optional(request, 'outOfOrder', 'boolean'),
      rate,
    };
    return service.redrive(required(request, 'consumer', 'string'), redrive, options);
  },
  repair(service, request) {
    const { action } = request;
    if (action !== 'retry' && action !== 'commit' && action !== 'rollback') throw malformed('action');
    return service.repair(required(request, 'table', 'string'), required(request, 'pk', 'string'), action);
  },
};

function selectionOf({ selection }: JsonObject): Selection {
  if (!isObject(selection)) throw malformed('selection');
  const { ids, match, group, until, ...unknown } = selection;
  const idsAreSound = ids === undefined || (Array.isArray(ids) && ids.every((id) => typeof id === 'string'));
  if (!idsAreSound || Object.keys(unknown).length > 0) throw malformed('selection');
  return {
    ids,
    match: optional({ match }, 'match', 'string'),
    group: optional({ group }, 'group', 'string'),
    until: optional({ until }, 'until', 'number'),
  };
}

function required<K extends keyof Kinds>(request: JsonObject, field: string, kind: K): Kinds[K] {
  if (typeof request[field] !== kind) throw malformed(field);
  return request[field] as Kinds[K];
}

function optional<K extends keyof Kinds>(request: JsonObject, field: string, kind: K): Kinds[K] | undefined {
  return request[field] === undefined ? undefined : required(request, field, kind);
}

function malformed(field: string): Error {
  return new Error(`The request's "${field}" is missing or malformed.`);
}
