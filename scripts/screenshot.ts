// Takes the manual's picture of the console, from made-up dead letters on the local services:
//   npx tsx scripts/screenshot.ts docs/images/console.png [light|dark]
import { startConsole } from '../lib/tools/console/server.js';
import { launchBrowser } from '../test/system/browser/browser.js';
import { createShop, range } from '../test/tools/operations/fixture.js';

const [path, colorScheme = 'light'] = process.argv.slice(2);
const MINUTES = 220;
const bell = (minute, middle, width) => Math.exp(-(((minute - middle) / width) ** 2));

const FAULTS = [
  ['AttemptsExhausted', (n) => `Rates service timed out after ${3000 + n} ms`, (m) => 4 * bell(m, 150, 24)],
  ['PermanentError', () => 'No ledger for currency CHF', (m) => 0.12 + 1.1 * bell(m, 195, 30)],
  ['ConditionFailed', (n) => `Account acc-${n} is closed`, (m) => 0.08 + bell(m, 55, 20)],
  ['InvalidMessage', () => 'cents: expected a number, received a string', () => 0.07],
];

const cleanups = [];
const shop = await createShop({ onTestFinished: (cleanup) => cleanups.push(cleanup) });
const realNow = Date.now;
const owed = FAULTS.map(() => 0);
let n = 0;
for (const minute of range(MINUTES)) {
  Date.now = () => realNow() - (MINUTES - minute) * 60_000;
  for (const [index, [reason, describe, perMinute]] of FAULTS.entries()) {
    for (owed[index] += perMinute(minute) * (1 + 0.6 * Math.sin(minute * 1.1)); owed[index] >= 1; owed[index]--) {
      const paymentId = `pay-${70_412 + 13 * ++n}`;
      const cents = 500 + ((n * 7919) % 24_000);
      const body = {
        paymentId,
        accountId: `acc-${n}`,
        cents: index === 3 ? `${cents}` : cents,
        currency: index === 1 ? 'CHF' : 'EUR',
      };
      const store = { tableName: 'store', retentionSeconds: 10 ** 7, pk: `consumer#payments#${paymentId}` };
      await shop.forge(body, { reason, errorName: reason, errorMessage: describe(n), key: paymentId, store });
    }
  }
}
Date.now = realNow;

const consumers = [shop.consumer];
for (const name of ['orders', 'receipts']) {
  const [queueUrl, deadLetterQueueUrl] = await Promise.all(
    [name, `${name}-dlq`].map((queue) => shop.createQueue(queue)),
  );
  consumers.push({ ...shop.consumer, name, queueUrl, deadLetterQueueUrl });
}
const server = await startConsole({ consumers, clientConfig: shop.aws.clientConfig });
const browser = await launchBrowser();
const page = await browser.newPage({ colorScheme, viewport: { width: 1360, height: 860 }, deviceScaleFactor: 1.5 });
await page.goto(server.url);
await page.getByText('Why they failed').waitFor();
await page.screenshot({ path });
await browser.close();
await server.stop();
for (const cleanup of cleanups) await cleanup();
