import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import { checkBackHandler, createProducer, type Decision } from 'sqs-once';
import { afterEach, expect, test, vi } from 'vitest';
import { ConnectionCut } from '../../../lib/tools/local/index.js';
import { Random } from './random.js';
import { createQueue, createTables, DESTINATIONS, STORE, urlOf } from './resources.js';
import { World } from './world.js';

// Two calls share an id. One's local transaction aborts; the other's commits, and its process dies before it says so.
// These are spelt out through the real SDK, since a seed stops meaning the same once the code changes.

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

async function setUp() {
  vi.stubEnv('ONCE_METRICS', 'false');
  const world = new World(new Random(1), 'half messages');
  const { services } = world;
  await createTables(world);
  await createQueue(world, 'receipts');
  const options = {
    name: 'checkout',
    tableName: STORE,
    destinations: DESTINATIONS,
    dynamodb: new DynamoDBClient({ ...services.clientConfig }),
    sqs: new SQSClient({ ...services.clientConfig }),
  };
  return {
    services,
    send: (execute: () => Promise<Decision>) =>
      createProducer(options).sendInTransaction(
        { id: 'order-1', destination: 'receipts', body: 'paid' },
        { execute, check: () => 'unknown' },
      ),
    async arrivalsAfterCheck() {
      vi.useFakeTimers({ now: Date.now() + 120_000, toFake: ['Date'] });
      const checkBack = checkBackHandler({ ...options, listener: { check: () => 'commit' } });
      await checkBack({}, { getRemainingTimeInMillis: () => 55_000 });
      return services.peek(urlOf('receipts')).map(({ Body }) => Body);
    },
  };
}

test('a prepare whose reply is lost still knows of the call that it overlaps', async () => {
  const { services, send, arrivalsAfterCheck } = await setUp();
  await send(async () => {
    const remove = services.intercept(async (_request, next) => {
      remove();
      await next();
      throw new ConnectionCut();
    });
    await send(async () => 'rollback');
    return 'unknown';
  });
  expect(await arrivalsAfterCheck()).toEqual(['paid']);
});

test('a prepare that lands late does not hide a call that began since', async () => {
  const { services, send, arrivalsAfterCheck } = await setUp();
  let land: () => Promise<unknown>;
  const remove = services.intercept(async (_request, next) => {
    remove();
    land = next;
    throw new ConnectionCut();
  });
  await send(async () => {
    await send(async () => 'unknown');
    await land().catch(() => {});
    return 'rollback';
  });
  expect(await arrivalsAfterCheck()).toEqual(['paid']);
});
