import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, describe, expect, test } from 'vitest';
import { unfold } from '../../../lib/message/attributes.js';
import { createShop, range, STACK, text } from '../operations/fixture.js';
import { bundleCommand } from './command.js';

const command = bundleCommand();
afterAll(command.remove);

const OPERATOR = 'arn:aws:sts::000000000000:assumed-role/on-call/ada';

/** Resolves to the environment that makes a command ask this stand-in for STS. */
async function startSts({ onTestFinished }) {
  const reply = `<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>${OPERATOR}</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>`;
  const server = createServer((_request, response) => response.end(reply));
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { AWS_ENDPOINT_URL_STS: `http://127.0.0.1:${server.address().port}` };
}

function editIn(shop, url) {
  const [{ MessageAttributes }] = shop.aws.peek(url);
  const attributes = Object.entries(MessageAttributes).map(([name, { StringValue }]) => ({ name, value: StringValue }));
  return JSON.parse(unfold(attributes).find(({ name }) => name === 'once.edit').value);
}

const mend = (shop, body, ...more) => [
  'dlq',
  'redrive',
  '--all',
  '--yes',
  '--body-file',
  shop.file('new.json', JSON.stringify(body)),
  ...more,
  ...STACK,
];

describe.concurrent('an edited redrive', () => {
  test('saves the original, and says when and by whom through later trips, an export and a send', async (context) => {
    const shop = await createShop(context, { command });
    const MessageAttributes = Object.fromEntries(range(10).map((n) => [`a${n}`, text('x')]));
    await shop.deadLetter([{ id: 'p', amount: 1 }], { MessageAttributes });
    const [before] = (await shop.dlq('list', '--json')).objects();
    const { fingerprint, parts } = before.failure.store;

    await shop.start(mend(shop, { id: 'p', amount: 2 }, '-o', 'was.jsonl'), { env: await startSts(context) }).done;
    expect(JSON.parse(shop.read('was.jsonl'))).toMatchObject({ 'sqs-once/dead-letter': 1, body: before.body });
    const edit = editIn(shop, shop.queueUrl);
    expect(edit).toEqual({ at: expect.stringMatching(/^\d{4}-.*Z$/), by: OPERATOR, of: [{ fingerprint, parts }] });

    const [id] = await shop.deadLetter([]);
    expect((await shop.dlq('show', id)).stdout).toContain(`Edited by      ${OPERATOR}`);
    await shop.dlq('redrive', '--all', '--yes');
    await shop.deadLetter([]);
    await shop.dlq('discard', '--all', '--yes', '-o', 'gone.jsonl');
    await shop.run('send', '--file', 'gone.jsonl', ...STACK);
    expect(editIn(shop, shop.queueUrl)).toEqual(edit);
  });

  test('keeps the last five fingerprints, and goes ahead where STS does not answer', async (context) => {
    const shop = await createShop(context, { command });
    await shop.deadLetter([{ id: 'p', amount: 0 }]);
    const fingerprints = [];
    for (const n of range(6)) {
      const [{ MessageAttributes }] = shop.aws.peek(shop.dlqUrl);
      fingerprints.push(JSON.parse(MessageAttributes['once.failure'].StringValue).store.fingerprint);
      await shop.run(...mend(shop, { id: 'p', amount: n + 1 }));
      await shop.deadLetter([]);
    }
    const { by, of } = editIn(shop, shop.dlqUrl);
    expect(by).toBeUndefined();
    expect(of.map(({ fingerprint }) => fingerprint)).toEqual(fingerprints.slice(1));
  });

  test('sends nothing if the original cannot be saved', async (context) => {
    const shop = await createShop(context, { command });
    await shop.deadLetter([{ id: 'p' }]);
    const { stderr } = await shop.run(...mend(shop, { id: 'q' }, '-o', shop.file('taken.jsonl', 'precious')));
    expect(stderr).toContain('Choose another --output');
    expect(shop.ids()).toEqual([]);
    expect(shop.ids(shop.dlqUrl)).toEqual(['p']);
  });
});

test("a resend starts Lambda's count of loops afresh, and keeps the trace", async (context) => {
  const shop = await createShop(context, { command });
  const root = 'Root=1-5759e988-bd862e3fe1be46a994272793';
  const MessageSystemAttributes = { AWSTraceHeader: text(`${root};Lineage=16:a87bd80c:15;Sampled=1`) };
  await shop.moveByPolicy({ id: 'p' }, { MessageSystemAttributes });
  await shop.dlq('export', '-o', 'copy.jsonl');
  await shop.dlq('redrive', '--all', '--yes');
  await shop.run('send', '--file', 'copy.jsonl', ...STACK);
  const headers = shop.aws.peek(shop.queueUrl).map(({ Attributes }) => Attributes.AWSTraceHeader);
  expect(headers).toEqual([`${root};Sampled=1`, `${root};Sampled=1`]);
});

test('an export is refused as a new body, in any layout', async (context) => {
  const shop = await createShop(context, { command });
  const [id] = await shop.deadLetter([{ id: 'p' }, { id: 'q' }]);
  const { stdout, objects } = await shop.dlq('export');
  for (const text of [
    stdout.split('\n')[0],
    stdout,
    JSON.stringify(objects()[0], null, 2),
    JSON.stringify(objects()),
  ]) {
    const refused = await shop.dlq('redrive', '--id', id, '--body-file', shop.file('new.json', text), '--yes');
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringMatching(/exported dead letter.*send --file/) });
  }
  expect(shop.bodies()).toEqual([]);
});

describe.concurrent('an edit to another key keeps its original from being applied too', () => {
  const mended = { id: 'right', amount: 100 };

  test('if the edit was sent from a file', async (context) => {
    const shop = await createShop(context, { command });
    await shop.deadLetter([{ id: 'typo', amount: 100 }]);
    await shop.dlq('export', '--output', 'all.jsonl');
    const line = { ...JSON.parse(shop.read('all.jsonl')), body: JSON.stringify(mended) };
    await shop.run('send', '--file', shop.file('mended.jsonl', JSON.stringify(line)), ...STACK);
    expect((await shop.dlq('redrive', '--all', '--yes')).stderr).toContain('An edit of it may have been sent');
    expect(shop.ids()).toEqual(['right']);
  });

  test('if the original is sent from a file', async (context) => {
    const shop = await createShop(context, { command });
    await shop.deadLetter([{ id: 'typo', amount: 100 }]);
    await shop.run(...mend(shop, mended, '-o', 'was.jsonl'));
    expect((await shop.run('send', '--file', 'was.jsonl', ...STACK)).stderr).toContain(
      'An edit of it may have been sent',
    );
    expect(shop.ids()).toEqual(['right']);
  });

  async function discarded(context, fields = {}) {
    const shop = await createShop(context, { command });
    await shop.deadLetter([{ id: 'typo', amount: 100 }], fields);
    await shop.dlq('discard', '--all', '--yes', '--output', 'all.jsonl');
    const original = JSON.parse(shop.read('all.jsonl'));
    const send = (lines, target = STACK) =>
      shop.run(
        'send',
        '--file',
        shop.file('next.jsonl', lines.map((line) => JSON.stringify(line)).join('\n')),
        ...target,
      );
    return { shop, send, original, edit: { ...original, body: JSON.stringify(mended) } };
  }

  test('if the original has been to its queue and back in between', async (context) => {
    const { shop, send, original } = await discarded(context);
    await send([original]);
    await shop.deadLetter([]);
    await shop.run(...mend(shop, mended, '-o', 'was.jsonl'));
    expect((await send([original])).stderr).toContain('An edit of it may have been sent');
    expect(shop.ids()).toEqual(['right']);
  });

  test('if the file has been sent before it is mended', async (context) => {
    const { shop, send, original, edit } = await discarded(context);
    await send([original]);
    expect((await send([edit])).stderr).toContain('mend its new dead letter');
    expect(shop.ids()).toEqual(['typo']);
  });

  test('if the edit has been edited in its turn, and the file is sent again', async (context) => {
    const { shop, send, edit } = await discarded(context);
    await send([edit]);
    await shop.deadLetter([]);
    await shop.run(...mend(shop, { id: 'third', amount: 100 }, '-o', 'was.jsonl'));
    expect((await send([edit])).stderr).toContain('An edit of it may have been sent');
    expect(shop.ids()).toEqual(['third']);
  });

  test('or says that it cannot, for a file of an earlier release', async (context) => {
    const { send, edit } = await discarded(context);
    expect((await send([{ ...edit, checksum: undefined }])).stderr).toContain('cannot tell whether it was edited');
  });

  test('if one file holds both', async (context) => {
    const { shop, send, original, edit } = await discarded(context);
    const others = range(25).map((id) => ({ id }));
    for (const [first, last] of [
      [original, edit],
      [edit, original],
    ])
      expect((await send([first, ...others, last])).stderr).toMatch(/line 27 .*another version/);
    expect(shop.ids()).toEqual([]);
  });

  test('if only an attribute is edited, and then again', async (context) => {
    const { shop, send, original } = await discarded(context, { MessageAttributes: { paymentId: text('typo') } });
    const withId = (value) => ({ ...original, attributes: [{ name: 'paymentId', type: 'String', value }] });
    await send([withId('p-1')]);
    expect((await send([withId('p-2')])).stderr).toContain('An edit of it may have been sent');
    expect(shop.bodies()).toHaveLength(1);
  });

  test('if the queue is named, which takes the store too', async (context) => {
    const { shop, send, original, edit } = await discarded(context);
    const queue = ['--queue', 'payments'];
    expect((await send([edit], queue)).stderr).toContain('Its store was not named');
    expect((await send([edit], [...queue, '--table', 'other'])).stderr).toContain('Only its store can tell');
    await send([edit], [...queue, '--table', shop.consumer.tableName]);
    expect((await send([original])).stderr).toContain('An edit of it may have been sent');
    expect(shop.ids()).toEqual(['right']);
  });
});
