import { hash } from 'node:crypto';
import { orRefusal, ServiceError } from '../errors.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { invalid } from './engine.js';
import { capacityByTable, itemBytes, readUnits, writeUnits } from './limits.js';
import { apply, type Change, evaluate, itemId, keyOf, parseWrite, type Write, type WriteAction } from './writes.js';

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

interface Step {
  write: Write;
  isCheck: boolean;
  /** A key that does not fit the schema cancels the transaction, where other faults refuse the request. */
  key: string | ServiceError;
}

export const transactionOperations: Operations = {
  async TransactWriteItems(world, input) {
    const { clock, state } = world;
    const steps = parseSteps(world, input.TransactItems);
    const ids = steps.flatMap(({ write, key }) => (typeof key === 'string' ? itemId(write.table, key) : []));
    if (new Set(ids).size < ids.length) {
      throw invalid('Transaction request cannot include multiple operations on one item');
    }

    const token: string | undefined = input.ClientRequestToken;
    const use: { digest: string; finishedAt?: number } = { digest: hash('md5', JSON.stringify(input)) };
    if (token !== undefined && isRepeat(world, token, use.digest)) {
      const charges = steps.map(({ write: { table }, key }) => ({
        table,
        units: 2 * readUnits(table.rows.items.get(key as string)),
      }));
      return { ConsumedCapacity: capacityByTable(input, charges) };
    }

    const changes = evaluateAll(world, steps);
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
};

function parseSteps(world: World, entries: Wire[] | undefined): Step[] {
  if (!Array.isArray(entries) || entries.length < 1 || entries.length > 100) {
    const bound = entries?.length ? 'less than or equal to 100' : 'greater than or equal to 1';
    throw invalid(
      `1 validation error detected: Value at 'transactItems' failed to satisfy constraint: Member must have length ${bound}`,
    );
  }
  const steps = entries.map((entry) => parseStep(world, entry));
  const bytes = steps.reduce(
    (total, { write: { data } }) =>
      total + itemBytes(data.Item ?? data.Key) + itemBytes(data.ExpressionAttributeValues),
    0,
  );
  if (bytes > MAX_BYTES) throw invalid('Transaction request cannot be larger than 4 MB');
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
  return { write, isCheck: kind === 'ConditionCheck', key: orRefusal(() => keyOf(write)) };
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

function evaluateAll(world: World, steps: Step[]): Change[] {
  const results = steps.map(({ write, key }) => {
    if (key instanceof ServiceError) return key;
    if (world.state.heldItems.has(itemId(write.table, key))) {
      return new ServiceError('TransactionConflict', 'Transaction is ongoing for the item');
    }
    return orRefusal(() => evaluate(write, key));
  });
  if (results.every((result): result is Change => !(result instanceof ServiceError))) return results;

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
