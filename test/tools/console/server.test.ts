import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from 'vitest';
import { startConsole } from '../../../lib/tools/console/server.js';
import { createShop, range } from '../operations/fixture.js';

async function open(context) {
  const shop = await createShop(context);
  const server = await startConsole({ consumers: [shop.consumer], clientConfig: shop.aws.clientConfig });
  context.onTestFinished(server.stop);
  /** Not `fetch`, which does not let its caller set Host. */
  async function post(url, body, headers = {}) {
    const [response] = await once(request(url, { method: 'POST', headers }).end(JSON.stringify(body)), 'response');
    const lines = (await response.toArray()).join('').trim().split('\n');
    return { status: response.statusCode, last: () => JSON.parse(lines.at(-1)) };
  }
  return { shop, server, post, api: async (route, body) => (await post(`${server.url}api/${route}`, body)).last() };
}

const everything = { consumer: 'payments', selection: {}, dryRun: false };

test('a request without the token, for another host or from another origin is refused', async (context) => {
  const { shop, server, post } = await open(context);
  await shop.forge({ id: 'p' });
  const { origin, port } = new URL(server.url);
  const url = `${server.url}api/redrive`;
  const refused = [
    await post(`${origin}/api/redrive`, everything),
    await post(`${origin}/${'x'.repeat(32)}/api/redrive`, everything),
    await post(url, everything, { Host: `console.test:${port}` }),
    await post(url, everything, { Origin: 'http://127.0.0.1:1' }),
    await post(url, everything, { Origin: 'null' }),
  ];
  expect([refused.map(({ status }) => status), shop.ids()]).toEqual([Array(5).fill(403), []]);
  await post(url, everything, { Origin: origin });
  expect(shop.ids()).toEqual(['p']);
});

test('a malformed request selects nothing, and names no queue or table of its own', async (context) => {
  const { shop, api } = await open(context);
  await shop.forge({ id: 'p' });
  for (const change of [
    { selection: undefined },
    { selection: { id: 'x' } },
    { selection: { ids: 'x' } },
    { dryRun: 0 },
  ]) {
    expect((await api('redrive', { ...everything, ...change })).error).toContain('malformed');
  }
  expect((await api('redrive', { ...everything, body: '{}' })).error).toContain('for one message');
  expect((await api('redrive', { ...everything, consumer: 'other' })).error).toContain('not started with');
  expect((await api('repair', { table: 'accounts', pk: 'a', action: 'retry' })).error).toContain('not started with');
  expect(shop.ids()).toEqual([]);
});

test('two consumers of one name are refused, since the page would act on the first for both', async () => {
  const consumers = ['staging', 'live'].map((deadLetterQueueUrl) => ({ name: 'payments', deadLetterQueueUrl }));
  const started = startConsole({ consumers, clientConfig: {} }).then((server) => server.stop());
  await expect(started).rejects.toThrow('Two consumers are named payments');
});

test('two listings at once each count everything', async (context) => {
  const { shop, api } = await open(context);
  for (const id of range(120)) await shop.forge({ id });
  for (const { result } of await Promise.all([api('letters', everything), api('letters', everything)])) {
    const charted = result.groups[0].perStep.reduce((a, b) => a + b);
    expect([result.total, charted, result.letters.length]).toEqual([120, 120, 100]);
  }
});

test('stopping in the middle of a listing puts the messages back', async (context) => {
  const { shop, server, api } = await open(context);
  for (const id of range(30)) await shop.forge({ id });
  const received = new Promise((resolve) => shop.on('ReceiveMessage', (input, next) => next(input).finally(resolve)));
  api('letters', everything).catch(() => {});
  await received;
  expect(shop.hidden()).toBeGreaterThan(0);
  await server.stop();
  expect(shop.hidden()).toBe(0);
});
