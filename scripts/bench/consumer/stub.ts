import { once } from 'node:events';
import { createServer } from 'node:http';

const failure = (type, more = {}) => ({ __type: `com.amazonaws.dynamodb.v20120810#${type}`, message: type, ...more });
const idOf = ({ TableName, Key, Item }) => `${TableName}/${((Key ?? Item).pk ?? (Key ?? Item).id).S}`;
const kilobytes = (item) => Math.ceil(JSON.stringify(item ?? {}).length / 1024);
const emptyTally = () => ({ requests: 0, writeUnits: 0, readUnits: 0, cancelled: 0 });

/**
 * Just enough DynamoDB for the benchmark's handlers, at almost no CPU. Each reply takes `latencyMs`, and a
 * transaction holds its items meanwhile. `POST /tally` gives the counts and the sum of all balances since the last;
 * `POST /clear` also forgets the items.
 */
export async function startStub(latencyMs) {
  const items = new Map();
  const held = new Set();
  let tally = emptyTally();
  let credited = 0;

  /** The handlers use two kinds of condition: that the item is new, and that its attributes equal what was read. */
  function holds(action) {
    const { ConditionExpression = '', ExpressionAttributeNames: names, ExpressionAttributeValues: values } = action;
    const stored = items.get(idOf(action));
    if (ConditionExpression.startsWith('attribute_not_exists')) return !stored;
    const equalities = [...ConditionExpression.matchAll(/(#\w+) ?= ?(:\w+)/g)];
    return equalities.every(
      ([, name, value]) => JSON.stringify(stored?.[names[name]]) === JSON.stringify(values[value]),
    );
  }

  function write(action) {
    const { Key, UpdateExpression, ExpressionAttributeNames: names, ExpressionAttributeValues: values } = action;
    const before = items.get(idOf(action));
    const item = action.Item ?? { ...Key, ...before };
    for (const [, name, value] of UpdateExpression?.matchAll(/(#\w+) (?:= )?(:\w+)/g) ?? []) {
      const sum = () => ({ N: String(Number(item[names[name]]?.N ?? 0) + Number(values[value].N)) });
      item[names[name]] = UpdateExpression.startsWith('ADD') ? sum() : values[value];
    }
    items.set(idOf(action), item);
    credited += Number(item.balance?.N ?? 0) - Number(before?.balance?.N ?? 0);
  }

  function writeOne(input) {
    tally.writeUnits += kilobytes(input.Item);
    if (!holds(input)) return failure('ConditionalCheckFailedException', { Item: items.get(idOf(input)) });
    write(input);
    return {};
  }

  function read(TableName, Key) {
    tally.readUnits++;
    return items.get(idOf({ TableName, Key }));
  }

  const plain = {
    PutItem: writeOne,
    UpdateItem: writeOne,
    DeleteItem(input) {
      tally.writeUnits++;
      items.delete(idOf(input));
      return {};
    },
    GetItem: ({ TableName, Key }) => ({ Item: read(TableName, Key) }),
    BatchGetItem: ({ RequestItems: { store } }) => ({
      Responses: { store: store.Keys.flatMap((key) => read('store', key) ?? []) },
    }),
    DescribeTable: () => ({ Table: { KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }] } }),
    ChangeMessageVisibilityBatch: () => ({}),
  };

  async function transact({ TransactItems }, latency) {
    const actions = TransactItems.map((entry) => Object.values(entry)[0]);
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

  async function answer(request, body) {
    const operation = request.headers['x-amz-target']?.split('.')[1];
    if (!operation) {
      const result = { ...tally, credited };
      [tally, credited] = [emptyTally(), 0];
      if (request.url === '/clear') items.clear();
      return result;
    }
    tally.requests++;
    // Started first, so that the stub's own work is part of it.
    const latency = new Promise((resolve) => setTimeout(resolve, latencyMs));
    if (operation === 'TransactWriteItems') return transact(JSON.parse(body), latency);
    const output = plain[operation](JSON.parse(body));
    await latency;
    return output;
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const chunks = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', async () => {
      const output = await answer(request, Buffer.concat(chunks).toString());
      response.writeHead(output.__type ? 400 : 200, { 'content-type': 'application/x-amz-json-1.0' });
      response.end(JSON.stringify(output));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
