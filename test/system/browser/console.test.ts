import { once } from 'node:events';
import { createServer } from 'node:http';
import { createProducer } from 'sqs-once';
import { expect, test } from 'vitest';
import { replaceOutage } from '../../../lib/store/retries.js';
import { addBucket } from '../../tools/operations/bucket.js';
import { createShop, daysAgo, quiet, range } from '../../tools/operations/fixture.js';
import { browser, open, PATIENTLY } from './page.js';

test('find, edit, redrive and see it committed, by keyboard', async (context) => {
  const shop = await createShop(context);
  await shop.deadLetter([...range(12).map((n) => ({ id: `p-${n}` })), { id: 'mend-me', error: 'Bad currency' }]);
  const { page, problems, button, see, rows, editor } = await open(context, shop);
  await see('No ledger for payment *');

  await page.keyboard.press('/');
  await page.keyboard.type('MEND-me');
  await page.keyboard.press('Enter');
  await expect.poll(() => rows.count(), PATIENTLY).toBe(1);
  await button(/mend-me/).press('Enter');
  await see('Not committed');
  await (await editor()).fill('{"id":"mend-me","amount":7}');
  await button('Preview redrive').press('Enter');
  await see('1 would move to payments.');
  expect(shop.bodies()).toEqual([]);

  await button('Redrive 1 message').press('Enter');
  await see('Waiting for the consumer');
  await shop.consume();
  await page.getByText('Applied', { exact: true }).waitFor();
  await page.keyboard.press('Escape');
  await see('Nothing matches');
  expect([await shop.balance(), shop.bodies(shop.dlqUrl).length, problems]).toEqual([7, 12, []]);
});

test('a group is previewed and redriven, with progress', async (context) => {
  const shop = await createShop(context);
  await shop.deadLetter([...range(30).map((n) => ({ id: `p-${n}` })), { id: 'other', error: 'Bad currency' }]);
  await shop.put(shop.queueUrl, { id: 'p-3' });
  await shop.consume();
  const { page, button, see } = await open(context, shop);
  await button(/No ledger for payment/).click();
  await button('Redrive this group').click();
  await page.getByRole('dialog').getByText('PermanentError: No ledger for payment *').waitFor();
  await see('1 already committed');

  let proceed;
  const gate = new Promise((resolve) => {
    proceed = resolve;
  });
  shop.on('SendMessageBatch', async (input, next) =>
    shop.ids().length === 0 ? next(input) : gate.then(() => next(input)),
  );
  await button('Redrive 30 messages').click();
  await see('Moved 10 of 30');
  proceed();
  await see('30 moved to payments.');
  await page.keyboard.press('Escape');
  await button(/No ledger for payment/).waitFor({ state: 'detached' });
  await shop.consume();
  expect([await shop.balance(), shop.ids(shop.dlqUrl)]).toEqual([150, ['other']]);
});

test('markup stays text, and an untouched body goes back byte for byte', async (context) => {
  const shop = await createShop(context);
  const markup = '</textarea><img src="x" onerror="document.title=1"><script>document.title=1</script>';
  const body = `${markup}\r\nsecond line`;
  await shop.forge(body, { errorMessage: markup, key: markup, reason: markup });
  const { page, problems, response, button, see, rows, editor } = await open(context, shop);
  await rows.click();
  expect(await page.getByRole('region', { name: 'Body' }).textContent()).toContain(markup);
  expect(await (await editor()).inputValue()).toContain(markup);
  expect(await page.locator('.cause p').textContent()).toContain(markup);
  expect([await page.locator('main img, main script').count(), problems]).toEqual([0, []]);
  expect(response.headers()['content-security-policy']).toMatch(/default-src 'none'.*script-src 'self';/);

  await button('Preview redrive').click();
  await button('Redrive 1 message').click();
  await see('1 moved');
  expect(shop.bodies()).toEqual([body]);
});

test('long numbers are shown and edited digit for digit, and a remedy names an option of the page', async (context) => {
  const shop = await createShop(context);
  const body = '{"id":9007199254740993,"rate":0.1234567890123456789012}';
  await shop.forge(body, { type: 'charge.refunded', firstSentAt: daysAgo(41) });
  const { page, button, see, editor: edit } = await open(context, shop);
  await button(/9007199254740993/).click();
  await see('charge.refunded');
  const editor = await edit();
  expect(await editor.inputValue()).toBe(body);
  await editor.fill(body.replace('993', '995'));
  await button('Preview redrive').click();
  await see('To send it anyway, tick “Also send what could be applied twice”');
  await page.getByLabel('Also send what could be applied twice').check();
  await button('Redrive 1 message').click();
  await see('1 moved');
  expect(shop.bodies()).toEqual([body.replace('993', '995')]);
});

test('a payload in S3 is shown and edited, and one in another bucket is not read', async (context) => {
  const shop = await createShop(context);
  const payload = '{"id":9007199254740993,"state":"bad"}';
  await shop.forge(await (await addBucket(shop, 'payloads')).put('ours', payload));
  await shop.forge(await (await addBucket(shop, 'payroll')).put('theirs', payload));
  const {
    page,
    problems,
    button,
    see,
    editor: edit,
  } = await open(context, {
    ...shop,
    consumer: { ...shop.consumer, payloadBuckets: ['payloads'] },
  });
  await button(/theirs/).click();
  await see('it points to a payload in S3');
  expect(await button(/^Edit$/).count()).toBe(0);
  await button('Show the payload').click();
  await see('payroll, which is not one of');
  expect(shop.requests.filter(({ operation }) => /^(Head|Get)Object/.test(operation))).toEqual([]);
  await page.keyboard.press('Escape');

  await button(/"ours"/).click();
  await button('Show the payload').click();
  const editor = await edit();
  expect(await editor.inputValue()).toBe(payload);
  await editor.fill(payload.replace('bad', 'mended'));
  await button('Preview redrive').click();
  await button('Redrive 1 message').click();
  await see('1 moved');
  expect(shop.bodies()).toEqual([payload.replace('bad', 'mended')]);
  expect(problems).toEqual([]);
});

test('an outage has its line, and an unknown call is settled', async (context) => {
  const shop = await createShop(context);
  const { store } = shop.access;
  const witnesses = [...'abcde'].map((id) => ({ id, since: Date.now(), until: Date.now() + 3_600_000 }));
  await replaceOutage(store, 'outage#payments', [{ type: '', witnesses, lastError: 'Error: Bank is down' }]);
  const claim = await shop.begin('consumer#payments#p', [
    { name: 'fee', kind: 'step', state: 'threw' },
    { name: 'bank', kind: 'call', state: 'unknown' },
  ]);
  await shop.forge({ id: 'pay-me' }, { store: claim, stack: 'Error: No answer\n    at pay (bank.ts:7:3)' });
  const { page, button, see } = await open(context, shop);
  await see(/In an outage since.*Bank is down/);
  await button(/pay-me/).click();
  await see('at pay (bank.ts:7:3)');
  await button('Let it run again').click();
  await button('It was not made').click();
  await button('Record it').click();
  await see('Settled fee');
  await button('Settle…').click();
  await page.getByLabel('Its result, as JSON').fill('{"ref":7}');
  await button('It was made').click();
  await button('Record it').click();
  await see('settled as made');
  expect((await store.read(claim.pk)).steps).toEqual([
    { name: 'fee', kind: 'step', state: 'not-made' },
    { name: 'bank', kind: 'call', state: 'done', rank: 1, result: '{"ref":7}' },
  ]);
});

test('unsent and half messages are resolved', async (context) => {
  const shop = await createShop(context);
  const { dynamodb, sqs, queueUrl } = shop;
  const destinations = { payments: { queueUrl } };
  const producer = createProducer({ name: 'checkout', tableName: 'store', destinations, dynamodb, sqs, logger: quiet });
  const mend = shop.refuseSends('unsent');
  await producer.transaction('o-1', (tx) => tx.publish('payments', { id: 'unsent' }));
  mend();
  const undecided = { execute: async () => 'unknown', check: async () => 'unknown' };
  await producer.sendInTransaction({ id: 'h-1', destination: 'payments', body: { id: 'half' } }, undecided);

  const { page, button, see } = await open(context, shop);
  await see('No dead letters');
  await page.getByRole('link', { name: /Outbox/ }).click();
  await button('Send now…').click();
  await page.getByRole('dialog').getByRole('button', { name: 'Send now' }).click();
  await see('Sent.');
  await button('Read again').click();
  await see('Nothing waits');
  await page.getByRole('link', { name: /Half messages/ }).click();
  await button('Commit…').click();
  await page.getByRole('dialog').getByRole('button', { name: 'Commit' }).click();
  await see('Committed h-1 and sent it to payments.');
  expect(shop.ids()).toEqual(['unsent', 'half']);
});

test('an SQL step is left to its database, unless its row may have expired', async (context) => {
  const shop = await createShop(context);
  const sql = { kind: 'sql', state: 'unknown', startedAt: Date.now() };
  const steps = [
    { ...sql, name: 'credit' },
    { ...sql, name: 'ancient', rowLastsUntil: 0 },
  ];
  await shop.forge({ id: 'pay-me' }, { store: await shop.begin('consumer#payments#pay-me', steps) });
  await shop.awaitSqlCheck('o-1');
  const { page, button, see } = await open(context, shop);
  await button(/pay-me/).click();
  await see('may have committed; its next run finds out');
  expect(await button(/Settle…|Let it run again/).count()).toBe(1);
  await button('Settle…').click();
  await see('Find out from your data whether ancient was made');

  await page.keyboard.press('Escape');
  await page.getByRole('link', { name: /Half messages.*1 in SQL/ }).click();
  await see("only the producer's checker can find out");
  expect(await page.getByRole('article').textContent()).toMatch(/o-1.*15 checks/);
  expect(await page.getByRole('article').getByRole('button').count()).toBe(0);
});

test('without the token the page gets no data, and another origin is refused even with it', async (context) => {
  const shop = await createShop(context);
  await shop.forge({ id: 'p' });
  const { page, server } = await open(context, shop);
  const stranger = await browser.newPage();
  await stranger.goto(`${new URL(server.url).origin}/#consumer/payments`);
  await stranger.getByText('Open the whole address that the command printed').waitFor();
  expect(await stranger.locator('body').textContent()).not.toContain('payments');
  await stranger.close();

  const other = createServer((_request, response) => response.end('another site'));
  context.onTestFinished(() => other.close().closeAllConnections());
  await once(other.listen(0, '127.0.0.1'), 'listening');
  await page.goto(`http://127.0.0.1:${other.address().port}/`);
  // A form, since the browser then shows the reply, which it hides from a script.
  await page.setContent(`<form method="post" action="${server.url}api/redrive"><button>Go</button></form>`);
  const [reply] = await Promise.all([page.waitForResponse(/redrive/), page.getByRole('button').click()]);
  expect([reply.status(), await reply.text(), shop.ids()]).toEqual([
    403,
    'Other host names and origins are refused.',
    [],
  ]);
});
