import { hash } from 'node:crypto';
import { orRefusal, ServiceError } from '../errors.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { invalid } from './engine.js';
import { capacityByTable, checkKeyValues, itemBytes, parseRequest, readUnits, writeUnits } from './limits.js';
import { read } from './reads.js';
import type { Table } from './table.js';
import { findTable } from './table-operations.js';
import { apply, evaluate, itemId, keyOf, parseWrite, type Write, type WriteAction } from './writes.js';

const TOKEN_LIFE_MS = 10 * 60_000;
const MAX_BYTES = 4 * 1024 * 1024;

// A check is evaluated as a delete with the same key and condition, and then not applied.
const KINDS: Record<string, { action: WriteAction; required?: string }> = {
  Put: { action: 'putItem' },
  Update: { action: 'updateItem', required: 'UpdateExpression' },
  Delete: { action: 'deleteItem' },
  ConditionCheck: { action: 'deleteItem', required: 'ConditionExpression' },
};

const REASON_CODES: Record<string, string> = {
  ConditionalCheckFailedException: 'ConditionalCheckFailed',
  ValidationException: 'ValidationError',
};

interface Target {
  table: Table;
  /** A key that does not fit the schema cancels the transaction, where other faults refuse the request. */
  key: string | ServiceError;
}

interface Step extends Target {
  write: Write;
  isCheck: boolean;
}

export const transactionOperations: Operations = {
  async TransactWriteItems(world, input) {
    const { clock, state } = world;
    const steps = parseSteps(world, input.TransactItems);
    const ids = distinctIds(steps);

    const token: string | undefined = input.ClientRequestToken;
    const use: { digest: string; finishedAt?: number } = { digest: hash('md5', JSON.stringify(input)) };
    if (token !== undefined && isRepeat(world, token, use.digest)) {
      const charges = steps.map(({ table, key }) => ({
        table,
        units: 2 * readUnits(table.rows.items.get(key as string)),
      }));
      return { ConsumedCapacity: capacityByTable(input, charges) };
    }

    const changes = evaluateAll(world, steps, ({ write }, key) => evaluate(write, key));
    if (token !== undefined) state.requestTokens.set(token, use);
    for (const id of ids) state.heldItems.add(id);
    const commitAt = clock.now() + world.transactionMs;
    while (clock.now() < commitAt && !clock.stopped && world.state === state) await clock.sleepUntil(commitAt);

    changes.filter((_change, index) => !steps[index]?.isCheck).forEach(apply);
    for (const id of ids) state.heldItems.delete(id);
    use.finishedAt = clock.now();
    const charges = changes.map(({ table, old, item }) => ({ table, units: 2 * writeUnits(old, item) }));
    return { ConsumedCapacity: capacityByTable(input, charges) };
  },

  TransactGetItems(world, input) {
    const gets = checkedEntries(input.TransactItems).map(({ Get = {} }) => {
      const data = parseRequest('getItem', { ...Get, ConsistentRead: true });
      const table = findTable(world, data.TableName);
      checkKeyValues(table.description, data.Key);
      return { table, data, key: orRefusal(() => keyOf({ table, data })) };
    });
    distinctIds(gets);
    const found = evaluateAll(world, gets, ({ table, data }) => read(table, data));
    checkBytes(found.reduce((total, { item }) => total + itemBytes(item), 0));
    const Responses = found.map(({ item = {} }) => (Object.keys(item).length > 0 ? { Item: item } : {}));
    const charges = found.map(({ table, units }) => ({ table, units: 2 * units }));
    return { Responses, ConsumedCapacity: capacityByTable(input, charges) };
  },
};

function distinctIds(targets: readonly Target[]): string[] {
  const ids = targets.flatMap(({ table, key }) => (typeof key === 'string' ? itemId(table, key) : []));
  if (new Set(ids).size === ids.length) return ids;
  throw invalid('Transaction request cannot include multiple operations on one item');
}

function checkBytes(bytes: number): void {
  if (bytes > MAX_BYTES) throw invalid('Transaction request cannot be larger than 4 MB');
}

function checkedEntries(entries: Wire[] | undefined): Wire[] {
  if (!Array.isArray(entries) || entries.length < 1 || entries.length > 100) {
    const bound = entries?.length ? 'less than or equal to 100' : 'greater than or equal to 1';
    throw invalid(
      `1 validation error detected: Value at 'transactItems' failed to satisfy constraint: Member must have length ${bound}`,
    );
  }
  return entries;
}

function parseSteps(world: World, entries: Wire[] | undefined): Step[] {
  const steps = checkedEntries(entries).map((entry) => parseStep(world, entry));
  const bytes = steps.reduce(
    (total, { write: { data } }) =>
      total + itemBytes(data.Item ?? data.Key) + itemBytes(data.ExpressionAttributeValues),
    0,
  );
  checkBytes(bytes);
  return steps;
}

function parseStep(world: World, entry: Wire): Step {
  const [found, ...others] = Object.entries(KINDS).filter(([kind]) => entry?.[kind]);
  if (!found || others.length > 0) throw invalid('TransactItems can only contain one of Check, Put, Update or Delete');
  const [kind, { action, required }] = found;
  if (required && entry[kind][required] === undefined) {
    throw invalid(
      `1 validation error detected: ${kind}.${required} failed to satisfy constraint: Member must not be null`,
    );
  }
  const write = parseWrite(world, action, entry[kind]);
  return { write, table: write.table, isCheck: kind === 'ConditionCheck', key: orRefusal(() => keyOf(write)) };
}

/** Whether this request has committed already. A cancelled request leaves no trace, and is evaluated afresh. */
function isRepeat({ state, clock }: World, token: string, digest: string): boolean {
  if (token.length < 1 || token.length > 36) throw invalid('ClientRequestToken must have 1 to 36 characters');
  const earlier = state.requestTokens.get(token);
  if (!earlier || clock.now() >= (earlier.finishedAt ?? Infinity) + TOKEN_LIFE_MS) return false;
  if (earlier.digest !== digest) {
    throw new ServiceError('IdempotentParameterMismatchException', 'The token was used before with other parameters');
  }
  if (earlier.finishedAt === undefined) {
    throw new ServiceError('TransactionInProgressException', 'The transaction with this token is still in progress');
  }
  return true;
}

/** Cancels the transaction if any of its items is refused or held by another. */
function evaluateAll<Part extends Target, Result>(
  world: World,
  parts: readonly Part[],
  evaluateOne: (part: Part, key: string) => Result,
): Result[] {
  const results = parts.map((part) => {
    const { table, key } = part;
    if (key instanceof ServiceError) return key;
    if (world.state.heldItems.has(itemId(table, key))) {
      return new ServiceError('TransactionConflict', 'Transaction is ongoing for the item');
    }
    return orRefusal(() => evaluateOne(part, key));
  });
  if (results.every((result): result is Result => !(result instanceof ServiceError))) return results;

  const reasons = results.map((result) =>
    result instanceof ServiceError
      ? { Code: REASON_CODES[result.name] ?? result.name, Message: result.message, ...result.fields }
      : { Code: 'None' },
  );
  const codes = reasons.map(({ Code }) => Code).join(', ');
  throw new ServiceError(
    'TransactionCanceledException',
    `Transaction cancelled, please refer cancellation reasons for specific reasons [${codes}]`,
    { CancellationReasons: reasons },
  );
}
