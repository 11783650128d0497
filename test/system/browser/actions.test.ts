import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createShop, range } from '../../tools/operations/fixture.js';
import { withPayouts, withUnknownPayout } from '../../tools/operations/payouts.js';
import { anotherTab, open, PATIENTLY } from './page.js';

function savedBodies(shop, kind) {
  const name = readdirSync(shop.directory).find((file) => file.startsWith(kind));
  return shop
    .read(name)
    .trim()
    .split('\n')
    .map((line) => JSON.parse(JSON.parse(line).body));
}

describe('the page can do all that the commands can', () => {
  test('export a group, and discard it with its copy saved', async (context) => {
    const shop = await createShop(context);
    const junk = range(3).map((id) => ({ id, error: 'Junk' }));
    await shop.deadLetter([...junk, { id: 'good' }]);
    const { page, button, see } = await open(context, shop);
    await button(/^PermanentError Junk/).click();
    await see('3 in the picked group');
    await button('Export…').click();
    await button('Export 3 messages').click();
    await see(/Saved 3 dead letters to .*exported-/);
    expect(savedBodies(shop, 'exported')).toEqual(junk);
    await page.keyboard.press('Escape');

    await see('Read all 4');
    await button('Discard…').click();
    await button('Discard 3 messages').click();
    await see('Deleted 3 from the DLQ.');
    expect(savedBodies(shop, 'discarded')).toEqual(junk);
    expect(shop.ids(shop.dlqUrl)).toEqual(['good']);
  });

  test('count what is unsent, send one after a question, and send all but the timers', async (context) => {
    const shop = await createShop(context);
    const producer = shop.producer();
    const { page, button, see } = await open(context, shop);
    const mend = shop.refuseSends('p-');
    for (const n of range(55)) await producer.transaction(`o-${n}`, (tx) => tx.publish('payments', { id: `p-${n}` }));
    const at = new Date(Date.now() + 86_400_000);
    await producer.transaction('timer', (tx) => tx.publish('payments', { id: 'later' }, { at }));
    await page.getByRole('link', { name: /Outbox.*55/ }).click();

    const cards = page.getByRole('article');
    const agree = page.getByRole('dialog').getByRole('button', { name: 'Send now' });
    await cards.nth(11).getByRole('button', { name: 'Send now…' }).click();
    await agree.click();
    await cards.nth(11).getByText('stay in the outbox as unsent').waitFor();
    mend();
    await cards.first().getByRole('button', { name: 'Send now…' }).click();
    await see('cannot be called back');
    expect(shop.ids()).toEqual([]);
    await agree.dblclick();
    await see('Sent.');
    expect(shop.ids()).toEqual(['p-0']);

    await button('Send all…').click();
    await page.getByRole('dialog').getByRole('button', { name: 'Send all' }).click();
    await see('Sent the messages of 54 records.');
    expect(shop.ids().sort()).toEqual(
      range(55)
        .map((n) => `p-${n}`)
        .sort(),
    );
    await page.getByRole('link', { name: /Scheduled.*1/ }).click();
    await see('producer#checkout#timer');
    expect(await button('Send now').count()).toBe(0);
  });
});

test('a FIFO group goes back in its original order after a trial that failed', async (context) => {
  const shop = await createShop(context, { fifo: true });
  const ids = range(13).map((n) => `p-${n}`);
  await shop.deadLetter(ids.map((id) => ({ id })));
  const { page, button, see, redriveOne } = await open(context, shop);
  await button(/"p-0"/).click();
  await redriveOne();
  await see('1 moved');
  await shop.deadLetter([]);
  await page.keyboard.press('Escape');
  await see('About 3 more are hidden');
  await button('Redrive all').click();
  await button('Redrive 10 messages and the hidden ones').click();
  await see('13 moved');
  expect(shop.ids()).toEqual(ids);
});

describe('an action reports its own end', () => {
  test('Escape, Back and a reload ask first, and Stop says how many moved', async (context) => {
    const shop = await createShop(context);
    await shop.deadLetter(range(5).map((n) => ({ id: n })));
    const { page, button, see, search } = await open(context, shop);
    await search('ledger');
    await button('Redrive the matches').click();
    await page.getByText('Options').click();
    await page.getByLabel('Messages a second').fill('0.01');
    await button('Redrive 5 messages').click();
    await see('Moved 1 of 5');

    for (const leave of [
      () => page.keyboard.press('Escape'),
      () => page.keyboard.press('Escape'),
      () => page.goBack(),
    ]) {
      await leave();
      await see('This is still running');
      await button('Go on').click();
    }
    const asked = page.waitForEvent('dialog');
    await page.evaluate('setTimeout(() => location.reload())');
    await (await asked).dismiss();
    expect(page.url()).toContain('match=ledger');

    await button('Stop').click();
    await see('1 moved to payments.');
    await see('Stopped before the end.');
    expect(shop.hidden()).toBe(0);
    expect(shop.ids(shop.dlqUrl)).toEqual([1, 2, 3, 4]);
  });

  test('also to the next page, if its own was left', async (context) => {
    const shop = await createShop(context);
    await shop.deadLetter(range(3).map((n) => ({ id: n })));
    const { page, button, see } = await open(context, shop);
    await button('Redrive all').click();
    await page.getByText('Options').click();
    await page.getByLabel('Messages a second').fill('0');
    await see('The rate must be 0.01 or more.');
    await page.getByLabel('Messages a second').fill('0.01');
    await button('Redrive 3 messages').click();
    await see('Moved 1 of 3');
    page.on('dialog', (dialog) => dialog.accept());
    await page.reload();
    await see('The page was left during the last redrive.');
    await see('1 moved to payments.');
  });

  test('an edit outlasts a refused send, and one that the consumer rejects is not called committed', async (context) => {
    const shop = await createShop(context);
    await shop.deadLetter([{ id: 'p' }]);
    await shop.put(shop.queueUrl, { id: 'p', amount: 1 });
    await shop.consume();
    const { page, button, see, rows, editor, redriveOne } = await open(context, shop);
    await rows.click();
    await (await editor()).fill('{"id":"p","amount":2}');
    const mend = shop.refuseSends('"p"');
    await redriveOne();
    await see('1 not moved. The send failed');
    await expect
      .poll(() => page.getByRole('textbox', { name: 'Body' }).inputValue(), PATIENTLY)
      .toBe('{"id":"p","amount":2}');
    mend();
    await button('Try again').click();
    await button('Redrive 1 message').click();
    await see('Waiting for the consumer');
    expect(savedBodies(shop, 'edited')).toEqual([{ id: 'p' }]);

    await shop.consume();
    await see(/Failed again KeyReused/);
    const green = await page.getByRole('dialog').locator('.good').allTextContents();
    expect(green).toEqual(['1 moved to payments.', expect.stringMatching(/^Saved the original/)]);
    await button('Open the new dead letter').click();
    await see('Edited at');
  });
});

test('an edit and a discard of a letter with finished steps ask first, and name the steps', async (context) => {
  const shop = withPayouts(await createShop(context));
  await shop.deadLetter([{ id: 'pay-me', amount: 5000 }]);
  const { page, button, see, editor, problems } = await open(context, shop);
  const keep = page.getByLabel('Keep the finished steps');
  await button(/pay-me/).click();
  await page.getByRole('dialog').getByRole('button', { name: 'Discard…' }).click();
  await see(/1 not discarded\. It has finished step reserve/);
  expect(await page.getByRole('button', { name: 'Discard', exact: true }).isDisabled()).toBe(true);
  await keep.check();
  await button('Discard 1 message').waitFor();
  await button('Cancel').click();

  await (await editor()).fill('{"id":"pay-me","amount":500}');
  await button('Preview redrive').click();
  await see(/1 not moved\. It has finished step reserve/);
  expect(await keep.isChecked()).toBe(false);
  await keep.check();
  await see('kept as finished: step reserve');
  await button('Redrive 1 message').click();
  await see('1 moved to payments');
  await shop.consume();
  expect(shop.paid).toEqual([500]);
  expect(problems).toEqual([]);
});

test("another message's call is not offered for settling", async (context) => {
  const shop = await createShop(context);
  const { owner, later } = await withUnknownPayout(shop);
  const { page, button, see } = await open(context, shop, `#consumer/payments?open=${later}`);
  await see('Another message began steps under its key');
  expect(await button('Settle…').count()).toBe(0);
  await page.evaluate(`location.hash = '#consumer/payments?open=${owner}'`);
  await button('Settle…').click();
  await page.getByLabel('Its result, as JSON').fill('1');
  await button('It was made, with this result…').click();
  await button('Record it').click();
  await see(/Settled bank as made/);
});

test.for(['preview', 'record'])(
  'a tab that comes second to a settlement learns so at its %s, and keeps its text',
  async (stage, context) => {
    const shop = await createShop(context);
    const claim = await shop.begin('consumer#payments#p', [{ name: 'bank', kind: 'call', state: 'unknown' }]);
    const id = await shop.forge({ id: 'p' }, { store: claim });
    const one = await open(context, shop, `#consumer/payments?open=${id}`);
    await one.button('Settle…').waitFor();
    const two = await anotherTab(one.session, one.page.url());
    const field = ({ page }) => page.getByLabel('Its result, as JSON');
    const stored = async () => (await shop.store.read(claim.pk)).steps[0].result;
    for (const [tab, text] of [
      [one, '{"ref":1}'],
      [two, '{"ref":2}'],
    ]) {
      await tab.button('Settle…').click();
      await field(tab).fill(text);
    }
    if (stage === 'record') {
      await two.button('It was made').click();
      await two.button('Record it').waitFor();
    }
    await one.button('It was made').click();
    await one.button('Record it').click();
    await one.see('Settled bank as made');

    await two.button(stage === 'record' ? 'Record it' : 'It was made').click();
    await two.see('has changed since you read it, and that call is settled');
    await two.see('settled as made; no run has used that yet');
    expect(await field(two).inputValue()).toBe('{"ref":2}');
    expect(await stored()).toBe('{"ref":1}');
    await two.button('Correct…').click();
    await two.button('It was made').click();
    await two.see('This replaces the earlier settlement');
    await two.button('Record it').click();
    await two.see('Settled bank as made');
    expect(await stored()).toBe('{"ref":2}');
  },
);

test('the checkbox that the result of a discard names is in sight', async (context) => {
  const shop = withPayouts(await createShop(context));
  await shop.deadLetter([{ id: 'pay-me', amount: 5000 }]);
  await shop.forge({ id: 'plain' });
  const { page, button, see } = await open(context, shop);
  await see('Read all 2');
  await button('Discard…').click();
  await button('Discard 1 message').click();
  await see('Deleted 1');
  expect(shop.ids(shop.dlqUrl)).toEqual(['pay-me']);
  await page.getByLabel('Keep the finished steps').check();
  await button('Discard 1 message').click();
  await expect.poll(() => shop.ids(shop.dlqUrl)).toEqual([]);
});
