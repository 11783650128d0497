import { marshall, unmarshall } from '@aws-sdk/util-dynamodb';
import { beforeEach, describe, expect, test } from 'vitest';
import { aws, dynamodb, failure, nextArrival, tableInput } from './setup.js';

const TableName = 'things';
const Key = (id) => ({ id: { S: id } });
const put = (id, fields = {}, more = {}) => ({ Put: { TableName, Item: { ...Key(id), ...fields }, ...more } });
const add = (id, N = '1') => ({
  Update: { TableName, Key: Key(id), UpdateExpression: 'ADD n :n', ExpressionAttributeValues: { ':n': { N } } },
});
const get = async (id) => (await dynamodb.getItem({ TableName, Key: Key(id) })).Item;
const transact = (TransactItems, more = {}) => dynamodb.transactWriteItems({ TransactItems, ...more });
const codes = (error) => error.CancellationReasons.map(({ Code }) => Code);
const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const nested = (levels) => (levels === 1 ? { S: 'leaf' } : { L: [nested(levels - 1)] });

beforeEach(() => dynamodb.createTable(tableInput(TableName)));

test.each([
  [{ Segment: 0 }, 'The TotalSegments parameter is required'],
  [{ TotalSegments: 2 }, 'The Segment parameter is required'],
  [{ Segment: 2, TotalSegments: 2 }, 'Segment: 2 is not less than TotalSegments: 2'],
])('a scan of %o is refused', async (segments, message) => {
  const error = await failure(dynamodb.scan({ TableName, ...segments }));
  expect(error).toMatchObject({ name: 'ValidationException', message: expect.stringContaining(message) });
});

describe('TransactGetItems', () => {
  const one = (id, more = {}) => ({ Get: { TableName, Key: Key(id), ...more } });
  const getAll = (TransactItems, more = {}) => dynamodb.transactGetItems({ TransactItems, ...more });

  test('answers in order, with a gap for a missing item, and charges double', async () => {
    await transact([add('a'), add('b', '2')]);
    const gets = [one('b', { ProjectionExpression: 'n' }), one('none'), one('a')];
    const { Responses, ConsumedCapacity } = await getAll(gets, { ReturnConsumedCapacity: 'TOTAL' });
    expect(Responses).toEqual([{ Item: { n: { N: '2' } } }, {}, { Item: { ...Key('a'), n: { N: '1' } } }]);
    expect(ConsumedCapacity).toMatchObject([{ TableName, CapacityUnits: 6 }]);
  });

  test.each([
    ['no items', []],
    ['101 items', times(101, (n) => one(`${n}`))],
    ['one item twice', [one('a'), one('a')]],
  ])('refuses %s', async (_name, gets) => {
    expect((await failure(getAll(gets))).name).toBe('ValidationException');
  });

  test('is cancelled while a transaction writes one of its items', async () => {
    aws.transactionMs = 60_000;
    const arrival = nextArrival();
    const writing = transact([add('held')]);
    await arrival;
    expect(codes(await failure(getAll([one('free'), one('held')])))).toEqual(['None', 'TransactionConflict']);
    aws.clock.advance(60_000);
    await writing;
  });
});

describe('transactions', () => {
  test('apply all four kinds of action, and charge double', async () => {
    await transact([put('gone'), put('checked')]);
    const check = { TableName, Key: Key('checked'), ConditionExpression: 'attribute_exists(id)' };
    const { ConsumedCapacity } = await transact(
      [
        put('new', { text: { S: 'x'.repeat(1500) } }),
        add('sum'),
        { Delete: { TableName, Key: Key('gone') } },
        { ConditionCheck: check },
      ],
      { ReturnConsumedCapacity: 'TOTAL' },
    );
    const { Items } = await dynamodb.scan({ TableName });
    expect(Items.map(({ id }) => id.S).sort()).toEqual(['checked', 'new', 'sum']);
    expect(ConsumedCapacity).toEqual([{ TableName, CapacityUnits: 10 }]);
  });

  test('a cancellation gives every reason in position, the old item, and changes nothing', async () => {
    await transact([put('taken', { v: { N: '1' } }), put('text', { n: { S: 'x' } })]);
    const ifAbsent = {
      ConditionExpression: 'attribute_not_exists(id)',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
    };
    const error = await failure(
      transact([
        put('indexed', { shard: { S: 's' }, dueAt: { N: '1' } }),
        put('taken', {}, ifAbsent),
        add('text'),
        { Put: { TableName, Item: { id: { N: '1' } } } },
      ]),
    );
    expect(error.name).toBe('TransactionCanceledException');
    expect(error.CancellationReasons).toEqual([
      { Code: 'None' },
      { Code: 'ConditionalCheckFailed', Message: expect.any(String), Item: { ...Key('taken'), v: { N: '1' } } },
      { Code: 'ValidationError', Message: expect.stringContaining('incorrect data type') },
      { Code: 'ValidationError', Message: expect.stringContaining('Type mismatch for key') },
    ]);
    expect(await get('indexed')).toBeUndefined();
    expect((await dynamodb.scan({ TableName, IndexName: 'due' })).Count).toBe(0);
  });

  test.each([
    ['no action', [], 'greater than or equal to 1'],
    ['101 actions', times(101, (index) => put(`${index}`)), 'less than or equal to 100'],
    ['one item twice', [put('a'), add('a')], 'multiple operations on one item'],
    ['an empty key', [add('')], 'empty string'],
    ['a key over 2,048 bytes of UTF-8', [put('é'.repeat(1025))], 'Size of hashkey'],
    ['an item over 400 KB of UTF-8', [put('a', { v: { S: '字'.repeat(140_000) } })], 'Item size'],
    ['over 4 MB', times(11, (index) => put(`${index}`, { v: { S: 'x'.repeat(400_000) } })), '4 MB'],
    ['33 levels', [put('a', { v: nested(33) })], 'Nesting'],
    ['39 digits', [add('a', '1'.repeat(39))], '38 significant digits'],
    ['a reserved word', [put('a', {}, { ConditionExpression: 'attribute_exists(status)' })], 'reserved keyword'],
    [
      'an expression over 4 KB',
      [put('a', {}, { ConditionExpression: `attribute_exists(${'a'.repeat(4096)})` })],
      'Expression size',
    ],
  ])('%s is refused', async (_name, items, text) => {
    expect(await failure(transact(items))).toMatchObject({
      name: 'ValidationException',
      message: expect.stringContaining(text),
    });
  });

  test('what is just within the limits commits', async () => {
    await transact([
      put('é'.repeat(1024), { v: nested(32) }),
      put('a', { v: { S: 'x'.repeat(409_596) } }),
      ...times(98, (index) => add(`${index}`)),
    ]);
    expect((await dynamodb.describeTable({ TableName })).Table.ItemCount).toBe(100);
  });

  test('a missing table is not a cancellation', async () => {
    const error = await failure(transact([{ Put: { TableName: 'absent', Item: Key('a') } }]));
    expect(error.name).toBe('ResourceNotFoundException');
  });

  test.each([
    ['passes 400 KB', 'SET extra = :v', { S: '字'.repeat(100_000) }],
    ['passes 38 digits', 'ADD n :v', { N: '0.1' }],
    ['makes an index key too long', 'SET #shard = :v', { S: 'x'.repeat(2049) }],
  ])('an update that %s is cancelled', async (_name, expression, value) => {
    await transact([put('a', { n: { N: '9'.repeat(38) }, v: { S: 'x'.repeat(200_000) } })]);
    const Update = {
      TableName,
      Key: Key('a'),
      UpdateExpression: expression,
      ExpressionAttributeNames: expression.includes('#') ? { '#shard': 'shard' } : undefined,
      ExpressionAttributeValues: { ':v': value },
    };
    expect(codes(await failure(transact([{ Update }])))).toEqual(['ValidationError']);
  });

  test('a token makes a repeat harmless for ten minutes, and refuses another request', async () => {
    const token = { ClientRequestToken: 'token' };
    await transact([add('a')], token);
    aws.clock.advance(9 * 60_000);
    await transact([add('a')], token);
    expect((await get('a')).n.N).toBe('1');
    expect((await failure(transact([add('a', '2')], token))).name).toBe('IdempotentParameterMismatchException');
    aws.clock.advance(60_000);
    await transact([add('a')], token);
    expect((await get('a')).n.N).toBe('2');
  });

  test('while one holds its items, rivals conflict and readers see nothing of it', async () => {
    aws.transactionMs = 600_000;
    const arrival = nextArrival();
    const first = transact([add('a'), add('b')], { ClientRequestToken: 'first' });
    await arrival;
    aws.transactionMs = 0;

    expect(codes(await failure(transact([add('c'), add('b')])))).toEqual(['None', 'TransactionConflict']);
    expect((await failure(dynamodb.updateItem(add('a').Update))).name).toBe('TransactionConflictException');
    const repeat = await failure(transact([add('a'), add('b')], { ClientRequestToken: 'first' }));
    expect(repeat.name).toBe('TransactionInProgressException');
    expect(() => aws.snapshot()).toThrow('in progress');
    await transact([add('unrelated')]);
    expect(await get('a')).toBeUndefined();

    aws.clock.advance(600_000);
    await first;
    await transact([add('b')]);
    expect([(await get('a')).n.N, (await get('b')).n.N, await get('c')]).toEqual(['1', '2', undefined]);
  });
});

describe('expressions', () => {
  const bytes = (...values) => new Uint8Array(values);

  test.each([
    ['map', { a: 1, b: { c: [2] } }, { b: { c: [2] }, a: 1 }, { a: 1, b: { c: [3] } }],
    ['empty map', {}, {}, { a: null }],
    ['list', [1, { a: 'x' }], [1, { a: 'x' }], [{ a: 'x' }, 1]],
    ['empty list', [], [], {}],
    ['string set', new Set(['a', 'b']), new Set(['b', 'a']), new Set(['a', 'c'])],
    ['number set', new Set([1, 2]), new Set([2, 1]), new Set([1])],
    ['binary set', new Set([bytes(254), bytes(1)]), new Set([bytes(1), bytes(254)]), new Set([bytes(1), bytes(255)])],
    ['binary', bytes(255), bytes(255), bytes(254)],
    ['null', null, null, false],
    ['false', false, false, true],
    ['empty string', '', '', ' '],
  ])('equality is right for %s', async (_name, stored, same, other) => {
    await dynamodb.putItem({ TableName, Item: marshall({ id: 'a', v: stored }) });
    const holds = async (expression, value) => {
      const ExpressionAttributeValues = marshall({ ':v': value });
      const check = { TableName, Key: Key('a'), ConditionExpression: expression, ExpressionAttributeValues };
      const passed = await transact([{ ConditionCheck: check }]).then(
        () => 'None',
        (error) => codes(error)[0],
      );
      const { Count } = await dynamodb.scan({
        TableName,
        FilterExpression: expression,
        ExpressionAttributeValues,
        Select: 'COUNT',
      });
      expect(passed).toBe(Count === 1 ? 'None' : 'ConditionalCheckFailed');
      return Count === 1;
    };
    expect(await holds('v = :v AND v IN (:v) AND NOT v <> :v', same)).toBe(true);
    expect(await holds('v = :v OR absent = :v OR NOT v <> :v', other)).toBe(false);
  });

  test('functions see false, empty text and inherited names for what they are', async () => {
    await dynamodb.putItem({ TableName, Item: marshall({ id: 'a', f: false, e: '', l: [{ a: 1 }], n: 10 }) });
    const { Items } = await dynamodb.scan({
      TableName,
      FilterExpression:
        'attribute_type(f, :bool) AND size(e) = :zero AND contains(l, :map) AND attribute_not_exists(#c) AND n > :nine AND NOT absent >= :zero',
      ProjectionExpression: 'l[0].a',
      ExpressionAttributeNames: { '#c': 'constructor' },
      ExpressionAttributeValues: marshall({ ':bool': 'BOOL', ':zero': 0, ':nine': 9, ':map': { a: 1 } }),
    });
    expect(Items.map((item) => unmarshall(item))).toEqual([{ l: [{ a: 1 }] }]);
  });

  test('a condition or filter holds 300 operators and functions, and no more', async () => {
    const terms = times(150, () => 'attribute_exists(v)').join(' OR ');
    const scan = (FilterExpression) => dynamodb.scan({ TableName, FilterExpression });
    await dynamodb.putItem({ ...put('a').Put, ConditionExpression: `NOT (${terms})` });
    expect((await scan(`NOT (${terms})`)).Count).toBe(1);

    const over = `${terms} OR v = w`;
    const refusals = [
      await failure(scan(over)),
      await failure(transact([{ Put: { ...put('b').Put, ConditionExpression: over } }])),
    ];
    for (const { message } of refusals) expect(message).toContain('too many operators');
  });

  test('ADD is exact to 38 digits', async () => {
    await transact([add('a', '123456789012345678.12345678901234567891')]);
    await transact([add('a', '1e-20')]);
    expect((await get('a')).n.N).toBe('123456789012345678.12345678901234567892');
  });

  test('every part of an update refers to the item as it was', async () => {
    await dynamodb.putItem({ TableName, Item: marshall({ id: 'a', n: 1, l: [0, 1, 2] }) });
    const { Attributes } = await dynamodb.updateItem({
      ...add('a').Update,
      UpdateExpression: 'SET earlier = n ADD n :n REMOVE l[0], l[1]',
      ReturnValues: 'ALL_NEW',
    });
    expect(unmarshall(Attributes)).toEqual({ id: 'a', earlier: 1, n: 2, l: [2] });
  });
});

describe('tables and indexes', () => {
  const due = (id, dueAt) => put(id, { shard: { S: 's' }, dueAt: { N: `${dueAt}` }, other: { S: 'x' } });
  const query = {
    TableName,
    IndexName: 'due',
    KeyConditionExpression: '#s = :s AND dueAt <= :at',
    ExpressionAttributeNames: { '#s': 'shard' },
    ExpressionAttributeValues: marshall({ ':s': 's', ':at': 10 }),
  };
  async function readAll(operation, input) {
    const items = [];
    let ExclusiveStartKey: unknown;
    do {
      const page = await dynamodb[operation]({ ...input, ExclusiveStartKey });
      items.push(...page.Items.map((item) => unmarshall(item)));
      ExclusiveStartKey = page.LastEvaluatedKey;
    } while (ExclusiveStartKey);
    return items;
  }

  test('a sparse keys-only index follows writes, and pages in both directions', async () => {
    await transact([due('a', 9), due('b', 10), due('c', 2), due('late', 11), due('done', 1), put('never')]);
    await dynamodb.updateItem({ TableName, Key: Key('done'), UpdateExpression: 'REMOVE dueAt' });
    const expected = [
      ['c', 2],
      ['a', 9],
      ['b', 10],
    ].map(([id, dueAt]) => ({ id, dueAt, shard: 's' }));
    expect(await readAll('query', { ...query, Limit: 2 })).toEqual(expected);
    expect(await readAll('query', { ...query, Limit: 1, ScanIndexForward: false })).toEqual(expected.toReversed());
    expect(await readAll('scan', { TableName, IndexName: 'due', Limit: 3 })).toHaveLength(4);
    expect(await readAll('scan', { TableName, Limit: 4 })).toHaveLength(6);
  });

  test('items with equal index keys all stay in the index, though their hashes collide', async () => {
    await transact([due('k2345', 1), due('k4014', 1)]);
    const items = await readAll('query', { ...query, Limit: 1 });
    expect(items.map(({ id }) => id).sort()).toEqual(['k2345', 'k4014']);
  });

  test('a page ends at 1 MB', async () => {
    await transact(times(5, (index) => put(`${index}`, { v: { S: 'x'.repeat(400_000) } })));
    expect(await dynamodb.scan({ TableName, Select: 'COUNT' })).toMatchObject({ Count: 3, LastEvaluatedKey: {} });
  });

  test('batch calls write, delete and read', async () => {
    const puts = ['a', 'b', 'c'].map((id) => ({ PutRequest: { Item: { ...Key(id), v: { N: '1' } } } }));
    await dynamodb.batchWriteItem({ RequestItems: { [TableName]: puts } });
    await dynamodb.batchWriteItem({ RequestItems: { [TableName]: [{ DeleteRequest: { Key: Key('b') } }] } });
    const read = (ids) =>
      dynamodb.batchGetItem({ RequestItems: { [TableName]: { Keys: ids.map(Key), ProjectionExpression: 'id' } } });
    expect((await read(['a', 'b', 'c'])).Responses[TableName]).toEqual([Key('c'), Key('a')]);
    expect((await failure(read(['a', 'a']))).message).toContain('duplicates');
  });

  test('a table is active at once, keeps its TTL setting, and can be deleted', async () => {
    const { Table } = await dynamodb.describeTable({ TableName });
    expect([Table.TableStatus, Table.GlobalSecondaryIndexes[0].IndexStatus]).toEqual(['ACTIVE', 'ACTIVE']);
    await dynamodb.updateTimeToLive({
      TableName,
      TimeToLiveSpecification: { Enabled: true, AttributeName: 'expiresAt' },
    });
    const { TimeToLiveDescription } = await dynamodb.describeTimeToLive({ TableName: Table.TableArn });
    expect(TimeToLiveDescription).toEqual({ TimeToLiveStatus: 'ENABLED', AttributeName: 'expiresAt' });
    expect((await failure(dynamodb.createTable(tableInput(TableName)))).name).toBe('ResourceInUseException');
    expect((await dynamodb.listTables({})).TableNames).toEqual([TableName]);
    await dynamodb.deleteTable({ TableName });
    expect((await failure(get('a'))).name).toBe('ResourceNotFoundException');
  });
});
