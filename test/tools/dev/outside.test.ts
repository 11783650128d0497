import { expect, test } from 'vitest';
import { describeEvent } from '../../../lib/tools/cli/dev-describe.js';
import { allow, assemblyOf, lambda, PATIENTLY, projectWith, role, run, runResources } from './support.js';

const legacy = () => {
  const Role = role(allow('dynamodb:*', 'arn:aws:dynamodb:eu-west-1:111122223333:table/legacy'));
  const Reader = lambda(
    `async () => (await new (require('@aws-sdk/client-dynamodb').DynamoDB)().scan({ TableName: 'legacy' })).Items`,
  );
  return assemblyOf({ App: { Resources: { Role, Reader } } });
};

test('an imported table gets a note at the start, and a seed in TypeScript can create it', async () => {
  const cwd = projectWith({
    'seeds/id.txt': 'ada',
    'seeds/shape.ts': `export const TableName: string = 'legacy';`,
    'seeds/seed.ts': `\uFEFFimport { readFileSync } from 'node:fs';\r
      import { DynamoDB } from '@aws-sdk/client-dynamodb';
      import { TableName } from './shape.js';
      const dynamodb = new DynamoDB();
      await dynamodb.createTable({ TableName, BillingMode: 'PAY_PER_REQUEST',
        KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }], AttributeDefinitions: [{ AttributeName: 'id', AttributeType: 'S' }] });
      await dynamodb.putItem({ TableName, Item: { id: { S: readFileSync(new URL('id.txt', import.meta.url), 'utf8') } } });
      console.log('Seeded.');`,
  });
  const dev = await run(legacy(), { cwd, seed: 'seeds/seed.ts' });

  expect(dev.notes).toEqual([
    'The table legacy is defined elsewhere. No template has its keys, so create it with --seed.',
  ]);
  expect(dev.events).toContainEqual({ type: 'log', source: 'seed', line: 'Seeded.' });
  expect(await dev.invoke('App-Reader')).toEqual([{ id: { S: 'ada' } }]);
});

test.each([
  ['missing.ts', /There is no seed .*missing\.ts/],
  ['fails.cjs', /fails\.cjs ended with status 3/],
  ['broken.ts', /broken\.ts:1:\d+: ERROR/],
  ['items.json', /items\.json is not JavaScript, TypeScript or an executable file/],
])('the seed %s stops the start, with the cause', async (seed, message) => {
  const cwd = projectWith({ 'fails.cjs': 'process.exit(3)', 'broken.ts': 'if (', 'items.json': [] });
  await expect(run(legacy(), { cwd, seed })).rejects.toThrow(message);
});

test.each([
  ['sts', 'STS', 'getCallerIdentity({})', 'sts GetCallerIdentity'],
  ['lambda', 'Lambda', 'listFunctions({})', 'lambda GET /2015-03-31/functions'],
])('a call to %s, which is not modelled, fails with its name and is reported', async (client, Client, call, named) => {
  const dev = await runResources({
    Role: role(),
    Caller: lambda(
      `() => new (require('@aws-sdk/client-${client}').${Client})().${call}.catch(({ message }) => message)`,
    ),
  });
  expect(await dev.invoke('App-Caller')).toContain(`do not implement ${named}`);
  await expect
    .poll(() => dev.events, PATIENTLY)
    .toContainEqual({ type: 'unsupported', source: 'App-Caller', reason: expect.stringContaining(named) });
});

test("a log line's stack is printed as a stack, in which no line can pass for one of dev's", () => {
  const stack = 'Error: no\ncommitted \u001B[2J\n    at pay (handlers/pay.ts:3:9)';
  const print = (entry: object) =>
    describeEvent({ type: 'log', source: 'Pay', line: JSON.stringify({ ...entry, stack }) })?.split('\n');
  const below = ['Error: no', 'committed \\u001b[2J', '    at pay (handlers/pay.ts:3:9)'].map(
    (line) => ' '.repeat(15) + line,
  );

  expect(print({ message: 'Failed' })).toEqual(['log            Pay       {"message":"Failed"}', ...below]);
  expect(print({ consumer: 'pay', outcome: 'retried', messageId: 'm', key: 'p1' })).toEqual([
    'stack          Pay       p1',
    ...below,
  ]);
});
