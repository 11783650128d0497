import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { AttributeValue } from '@aws-sdk/client-dynamodb';

type Item = Record<string, AttributeValue>;

/** A put, update, delete or read of one item. */
interface Action {
  readonly TableName: string;
  readonly Key?: Item;
  readonly Item?: Item;
  readonly ConditionExpression?: string;
  readonly UpdateExpression?: string;
  readonly ExpressionAttributeNames?: Readonly<Record<string, string>>;
  readonly ExpressionAttributeValues?: Item;
}

interface BatchGet {
  readonly RequestItems: { readonly store: { readonly Keys: readonly Item[] } };
}

interface TransactWrite {
  readonly TransactItems: readonly Readonly<Record<string, Action>>[];
}

export interface Tally {
  requests: number;
  writeUnits: number;
  readUnits: number;
  cancelled: number;
  /** By how much the sum of all balances has grown. */
  credited: number;
}

export interface Stub {
  readonly endpoint: string;
  stop(): void;
}

const EQUALITY = /(#\w+) ?= ?(:\w+)/g;
const ASSIGNMENT = /(#\w+) (?:= )?(:\w+)/g;

const failure = (type: string, more: object = {}): object => ({
  __type: `com.amazonaws.dynamodb.v20120810#${type}`,
  message: type,
  ...more,
});
const idOf = ({ TableName, Item, Key = Item }: Action): string => `${TableName}/${(Key?.pk ?? Key?.id)?.S}`;
const kilobytes = (item: Item = {}): number => Math.ceil(JSON.stringify(item).length / 1024);
const emptyTally = (): Tally => ({ requests: 0, writeUnits: 0, readUnits: 0, cancelled: 0, credited: 0 });

/** The attribute and the value that each match of `pattern` names by their placeholders. */
function pairsIn(action: Action, expression: string, pattern: RegExp): [string, AttributeValue][] {
  return [...expression.matchAll(pattern)].map(([, namePlaceholder = '', valuePlaceholder = '']) => {
    const name = action.ExpressionAttributeNames?.[namePlaceholder];
    const value = action.ExpressionAttributeValues?.[valuePlaceholder];
    if (!name || !value) throw new Error(`A placeholder is not defined in ${expression}`);
    return [name, value];
  });
}

/**
 * Just enough DynamoDB for the benchmark's handlers, at almost no CPU. Each reply takes `latencyMs`, and a
 * transaction holds its items meanwhile. `POST /tally` gives the counts and the sum of all balances since the last;
 * `POST /clear` also forgets the items.
 */
export async function startStub(latencyMs: number): Promise<Stub> {
  const items = new Map<string, Item>();
  const held = new Set<string>();
  let tally = emptyTally();

  /** The handlers use two kinds of condition: that the item is new, and that its attributes equal what was read. */
  function holds(action: Action): boolean {
    const { ConditionExpression = '' } = action;
    const stored = items.get(idOf(action));
    if (ConditionExpression.startsWith('attribute_not_exists')) return !stored;
    return pairsIn(action, ConditionExpression, EQUALITY).every(
      ([name, value]) => JSON.stringify(stored?.[name]) === JSON.stringify(value),
    );
  }

  function write(action: Action): void {
    const { Key, UpdateExpression = '' } = action;
    const before = items.get(idOf(action));
    const item = action.Item ?? { ...Key, ...before };
    for (const [name, value] of pairsIn(action, UpdateExpression, ASSIGNMENT)) {
      item[name] = UpdateExpression.startsWith('ADD')
        ? { N: String(Number(item[name]?.N ?? 0) + Number(value.N)) }
        : value;
    }
    items.set(idOf(action), item);
    tally.credited += Number(item.balance?.N ?? 0) - Number(before?.balance?.N ?? 0);
  }

  function writeOne(input: Action): object {
    tally.writeUnits += kilobytes(input.Item);
    if (!holds(input)) return failure('ConditionalCheckFailedException', { Item: items.get(idOf(input)) });
    write(input);
    return {};
  }

  function read(TableName: string, Key?: Item): Item | undefined {
    tally.readUnits++;
    return items.get(idOf({ TableName, Key }));
  }

  const plain: Record<string, (input: Action & BatchGet) => object> = {
    PutItem: writeOne,
    UpdateItem: writeOne,
    DeleteItem(input) {
      tally.writeUnits++;
      items.delete(idOf(input));
      return {};
    },
    GetItem: ({ TableName, Key }) => ({ Item: read(TableName, Key) }),
    BatchGetItem: ({ RequestItems: { store } }) => ({
      Responses: { store: store.Keys.map((key) => read('store', key)).filter(Boolean) },
    }),
    DescribeTable: () => ({ Table: { KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }] } }),
    ChangeMessageVisibilityBatch: () => ({}),
  };

  async function transact({ TransactItems }: TransactWrite, latency: Promise<unknown>): Promise<object> {
    const actions = TransactItems.flatMap((entry) => Object.values(entry));
    // A cancelled transaction is billed too.
    for (const { Item } of actions) tally.writeUnits += 2 * kilobytes(Item);
    const CancellationReasons = actions.map((action) => {
      if (held.has(idOf(action))) return { Code: 'TransactionConflict' };
      return holds(action) ? { Code: 'None' } : { Code: 'ConditionalCheckFailed', Item: items.get(idOf(action)) };
    });
    const cancelled = CancellationReasons.some(({ Code }) => Code !== 'None');
    if (cancelled) tally.cancelled++;
    else for (const action of actions) held.add(idOf(action));
    await latency;
    if (cancelled) return failure('TransactionCanceledException', { CancellationReasons });
    for (const action of actions) {
      write(action);
      held.delete(idOf(action));
    }
    return {};
  }

  async function answer(request: IncomingMessage, body: string): Promise<object> {
    const operation = request.headers['x-amz-target']?.toString().split('.')[1];
    if (!operation) {
      const result = tally;
      tally = emptyTally();
      if (request.url === '/clear') items.clear();
      return result;
    }
    tally.requests++;
    // Started first, so that the stub's own work is part of it.
    const latency = new Promise((resolve) => setTimeout(resolve, latencyMs));
    if (operation === 'TransactWriteItems') return transact(JSON.parse(body), latency);
    const output = plain[operation]?.(JSON.parse(body));
    if (!output) throw new Error(`The stub does not know ${operation}`);
    await latency;
    return output;
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const chunks: Buffer[] = [];
    request.on('data', (chunk: Buffer) => chunks.push(chunk));
    request.on('end', async () => {
      const output = await answer(request, Buffer.concat(chunks).toString());
      response.writeHead('__type' in output ? 400 : 200, { 'content-type': 'application/x-amz-json-1.0' });
      response.end(JSON.stringify(output));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
