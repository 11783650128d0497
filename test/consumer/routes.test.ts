import middy from '@middy/core';
import { byType, eachMessage, PermanentError, transactionalSqs } from 'sqs-once';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { eventBridgeEnvelope, snsEnvelope } from '../support/envelopes.js';
import { createWorld, credit } from '../support/world.js';

const key = ({ body }) => body.id;
const type = ({ body }) => body.type;
const schema = z.object({ id: z.string(), cents: z.number() });
const add = (sign) =>
  eachMessage({ schema, key }, ({ body }, tx) => credit({ body: { amount: sign * body.cents } }, tx));
const ROUTES = { paid: add(1), refunded: add(-1), pending: 'ignore' };

async function route(bodies, options = {}, routes = ROUTES, world = undefined) {
  world ??= await createWorld();
  await world.sendAll(bodies);
  await world.poll(
    middy()
      .use(transactionalSqs(world.options))
      .handler(byType({ type, ...options }, routes)),
  );
  expect(world.queued()).toEqual([]);
  return world;
}

test('each type gets its own schema and handler', async () => {
  const world = await route([
    { type: 'paid', id: 'a', cents: 10 },
    { type: 'refunded', id: 'b', cents: 3 },
    { type: 'pending' },
  ]);
  expect(await world.balance()).toBe(7);
  expect(world.metrics()).toMatchObject([{ Committed: 2, Ignored: 1, DeadLettered: 0 }]);
});

test.each(['disputed', 'Paid', 'constructor', '__proto__'])(
  'the unknown type %s is a dead letter that names it',
  async (type) => {
    const world = await route([{ type, id: 'a', cents: 1 }]);
    expect(world.failures()).toMatchObject([{ reason: 'UnknownType', type }]);
    expect(world.logs()).toMatchObject([{ reason: 'UnknownType', type }]);
  },
);

test("`unknown: 'ignore'` drops an unknown type, but not a message with none", async () => {
  const world = await route([{ type: 'disputed' }, snsEnvelope({ type: 'paid' }), 'null'], { unknown: 'ignore' });
  expect(
    world
      .failures()
      .map(({ errorMessage }) => errorMessage)
      .sort(),
  ).toEqual([
    expect.stringMatching(/no type: `type` gave no.*looks like an SNS envelope/),
    expect.stringMatching(/no type: `type` threw/),
  ]);
});

test("a route's failures carry its type", async () => {
  const routes = { ...ROUTES, 7: eachMessage({ key }, () => Promise.reject(new PermanentError('no'))) };
  const world = await route(
    [
      { type: 7, id: 'a' },
      { type: 'paid', id: 'b' },
    ],
    {},
    routes,
  );
  expect(
    world
      .failures()
      .map(({ type, reason }) => `${type} ${reason}`)
      .sort(),
  ).toEqual(['7 PermanentError', 'paid InvalidMessage']);
});

test('a key that was committed before the consumer had routes is still a duplicate', async () => {
  const world = await createWorld();
  const paid = { type: 'paid', id: 'a', cents: 5 };
  await world.send(paid);
  await world.poll();
  await route([paid], {}, ROUTES, world);
  expect(world.metrics()[1]).toMatchObject({ Duplicate: 1, Committed: 0 });
});

test('a refund with the key and the chosen fingerprint of its payment is no duplicate', async () => {
  const same = eachMessage({ key, fingerprint: ({ body }) => body.id }, credit);
  const events = ['Paid', 'Refunded'].map((name) => ({ ...eventBridgeEnvelope({ id: 'a' }), 'detail-type': name }));
  const options = { envelope: 'eventbridge', type: ({ envelope }) => envelope.detailType };
  const world = await route(events, options, { Paid: same, Refunded: same });
  expect(world.failures()).toMatchObject([
    { reason: 'KeyReused', type: 'Refunded', errorMessage: expect.stringContaining('another type') },
  ]);
});

test.each([
  [{}, ROUTES, 'needs `type`'],
  [{ type }, {}, 'needs routes'],
  [{ type, unknown: 'drop' }, ROUTES, 'dead-letter, ignore'],
  [{ type }, { paid: credit }, 'must be an eachMessage'],
  [{ type }, { paid: undefined }, 'must be an eachMessage'],
  [{ type }, { paid: eachMessage({ key, envelope: 'sns' }, credit) }, 'Give it to byType'],
])('a wrong set-up is refused at once (%#)', (options, routes, fix) => {
  expect(() => byType(options, routes)).toThrow(fix);
});
