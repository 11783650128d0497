import { PermanentError } from 'sqs-once';
import { describe, expect, test } from 'vitest';
import { Store } from '../../../lib/store/store.js';
import { findCall, previewSettle, settle } from '../../../lib/tools/operations/calls.js';
import { stateText } from '../../../lib/tools/operations/steps.js';
import { createWorld } from '../../support/world.js';
import { createShop } from './fixture.js';

const charge = { name: 'charge', kind: 'call', key: 'k', state: 'unknown', startedAt: 0, lostAt: 0 };

async function begin(context, step) {
  const shop = await createShop(context);
  const { pk } = await shop.begin('consumer#payments#p', [step]);
  const place = { store: shop.store, pk };
  return { place, seen: await findCall(place), stored: () => shop.store.read(pk) };
}

test.for([
  ['has returned', () => ({ returned: true }), 'was made'],
  ['may still be on its way', () => ({ lostAt: Date.now() - 50_000 }), 'on its way'],
])('a call that %s is settled only as made', async ([, fields, refusal], context) => {
  const { place, seen, stored } = await begin(context, { ...charge, ...fields() });
  await expect(settle(place, seen, 'not-made')).rejects.toThrow(refusal);
  await settle(place, seen, { result: 7 });
  expect((await stored()).steps).toMatchObject([{ state: 'done', result: '7' }]);
});

test('a call that has returned is shown so', async (context) => {
  const { seen } = await begin(context, { ...charge, returned: true });
  expect(stateText(seen)).toContain('it returned');
});

test.for(['not-made', { result: 7 }])('%j is not recorded of a try that was not shown', async (settlement, context) => {
  const { place, seen, stored } = await begin(context, charge);
  // While the question is open, a colleague settles and redrives, and the new try breaks off too.
  await settle(place, seen, 'not-made');
  const item = await stored();
  const triedAgain = {
    ...item,
    settled: undefined,
    steps: [charge],
    revision: item.revision + 1,
    writeId: 'second-try',
  };
  await place.store.put(triedAgain);

  await expect(settle(place, seen, settlement)).rejects.toThrow('tried again');
  expect((await stored()).steps).toEqual([charge]);
});

test('the second of two operators is told that the call is settled', async (context) => {
  const { place, seen, stored } = await begin(context, charge);
  await settle(place, seen, { result: 7 });
  await expect(settle(place, seen, 'not-made')).rejects.toThrow('that call is settled');
  expect((await stored()).steps).toMatchObject([{ state: 'done', result: '7' }]);
});

test('a preview says what the handler would get, and writes nothing', async (context) => {
  const { place, seen, stored } = await begin(context, charge);
  const before = await stored();
  expect((await previewSettle(place, seen, { result: 'paid' }))[0]).toContain('just the text "paid"');
  expect((await previewSettle(place, seen, 'not-made'))[0]).toContain('made twice');
  expect(await stored()).toEqual(before);
});

test('a preview says when the handler has acted on the error that is withdrawn', async (context) => {
  const shop = await createShop(context);
  const { pk } = await shop.begin('consumer#payments#p', [charge, { name: 'reserve', kind: 'step', state: 'threw' }]);
  const place = { store: shop.store, pk };
  const previewOf = async (name) => (await previewSettle(place, await findCall(place, name), 'not-made')).join(' ');
  expect(await previewOf('reserve')).toContain('is not undone');
  expect(await previewOf('charge')).not.toContain('is not undone');
});

test('a correction is held to what was known of the call', async (context) => {
  const { place, seen } = await begin(context, { ...charge, returned: true });
  await settle(place, seen, { result: 7 });
  await expect(settle(place, await findCall(place), 'not-made')).rejects.toThrow('was made');
});

describe('a settlement', () => {
  /** The first try of `charge` has left no result. `between` runs after the handler has got one. */
  async function afterUnknownCall() {
    const world = await createWorld();
    const place = { store: new Store(world.dynamodb, 'store'), pk: 'consumer#payments#p' };
    const run = { charges: 0, mailed: [], between: () => {} };
    const lambda = world.lambda(async (_message, tx) => {
      const pay = () => (run.charges++ === 0 ? Promise.reject(new Error('No answer')) : { id: 'again' });
      const receipt = await tx.call('charge', pay, { ifUnknown: 'dead-letter' });
      await run.between();
      if (!receipt?.id) throw new PermanentError('No receipt');
      await tx.call('mail', () => run.mailed.push(receipt.id), { ifUnknown: 'dead-letter' });
      throw new PermanentError('It stops short of its commit');
    });
    await world.send({ id: 'p' });
    await world.poll(lambda);
    await world.runFor(120, lambda);
    return Object.assign(run, {
      settleAs: async (settlement) => settle(place, await findCall(place, 'charge'), settlement),
      redrive: () => world.send({ id: 'p' }).then(() => world.poll(lambda)),
    });
  }

  test.for([{ result: null }, 'not-made'])('of %j can be corrected until a run has used it', async (wrong) => {
    const run = await afterUnknownCall();
    await run.settleAs(wrong);
    // A run that it only strands has not used it.
    if (wrong !== 'not-made') await run.redrive();
    await run.settleAs({ result: { id: 'right' } });
    await run.redrive();
    expect(run).toMatchObject({ charges: 1, mailed: ['right'] });
    await expect(run.settleAs('not-made')).rejects.toThrow('has a result already');
  });

  test('that is corrected under a run makes that run start over', async () => {
    const run = await afterUnknownCall();
    await run.settleAs({ result: { id: 'wrong' } });
    run.between = () => {
      run.between = () => {};
      return run.settleAs({ result: { id: 'right' } });
    };
    await run.redrive();
    expect(run).toMatchObject({ charges: 1, mailed: ['right'] });
  });
});
