import { createProducer } from 'sqs-once';
import { afterAll, describe, expect, test } from 'vitest';
import { encodeItem } from '../../../lib/store/encoding.js';
import { committedItem } from '../../../lib/store/items.js';
import { createShop, quiet, RETENTION_SECONDS, STACK, text } from '../operations/fixture.js';
import { bundleCommand } from './command.js';

const command = bundleCommand();
afterAll(command.remove);

const LONG = '{"id":9007199254740993,"rate":0.1234567890123456789012,"far":1e400}';

describe.concurrent('long numbers', () => {
  test('are sent digit for digit from a body and from each kind of file', async (context) => {
    const shop = await createShop(context, { command });
    const indented = LONG.replaceAll(',', ',\n  ');
    await shop.run('send', LONG, ...STACK);
    await shop.run('send', '-f', shop.file('one.json', indented), ...STACK);
    await shop.run('send', '-f', shop.file('array.json', `[${LONG}]`), '--as-one', ...STACK);
    await shop.run('send', '-f', shop.file('many.jsonl', `${LONG}\n9007199254740993\n`), ...STACK);
    expect(shop.bodies()).toEqual([LONG, indented, `[${LONG}]`, LONG, '9007199254740993']);
  });

  test('are found, shown, exported, sent back and edited digit for digit', async (context) => {
    const shop = await createShop(context, { command });
    const id = await shop.forge(LONG);
    const other = await shop.forge(LONG.replace('993', '992'));
    expect((await shop.dlq('show', id)).stdout).toContain(`Body\n${LONG}\n`);
    await shop.dlq('export', '--match', '9007199254740993', '--output', 'dead.jsonl');
    await shop.run('send', '--file', 'dead.jsonl', ...STACK);
    const env = { EDITOR: 'sed -i.bak s/0992/0995/' };
    await shop.start(['dlq', 'redrive', '--id', other, '--edit', '--yes', ...STACK], { env }).done;
    expect(shop.bodies()).toEqual([LONG, LONG.replace('993', '995')]);
  });

  test('in a field that somebody has added to once.failure do not stop a listing', async (context) => {
    const shop = await createShop(context, { command });
    await shop.forge('x', { extra: 0 });
    const failure = shop.aws.peek(shop.dlqUrl)[0].MessageAttributes['once.failure'].StringValue;
    const changed = failure.replace('"extra":0', '"extra":9007199254740993');
    await shop.put(shop.dlqUrl, 'y', { MessageAttributes: { 'once.failure': text(changed) } });
    expect((await shop.dlq('list', '--json')).stdout).toContain('"extra":9007199254740993');
  });

  test('are listed digit for digit in unsent and half messages', async (context) => {
    const shop = await createShop(context, { command });
    const { dynamodb, sqs, queueUrl } = shop;
    const destinations = { payments: { queueUrl } };
    const producer = createProducer({ name: 'shop', tableName: 'store', destinations, dynamodb, sqs, logger: quiet });
    shop.refuseSends('id');
    await producer.transaction('o-1', (tx) => tx.publish('payments', LONG));
    const undecided = { execute: async () => 'unknown', check: async () => 'unknown' };
    await producer.sendInTransaction({ id: 'h-1', destination: 'payments', body: LONG }, undecided);
    const common = { table: 'store', owner: 'shop', tries: 0, messages: [{ destination: 'payments', body: LONG }] };
    expect((await shop.run('outbox', 'list', '--json', ...STACK)).objects()).toMatchObject([
      { ...common, record: 'producer#shop#o-1', state: 'unsent' },
    ]);
    expect((await shop.run('half', 'list', '--json', ...STACK)).objects()).toMatchObject([
      { ...common, record: 'half#shop#h-1', state: 'prepared', id: 'h-1' },
    ]);
  });
});

describe.concurrent('a dead letter', () => {
  const identity = { pk: 'consumer#payments#p', retentionSeconds: RETENTION_SECONDS, fingerprint: 'same' };
  const claiming = (parts) => ({ store: { tableName: 'store', ...identity, parts } });

  test('says which part differs from the message that was committed under its key', async (context) => {
    const shop = await createShop(context, { command });
    const parts = { attributes: 'a', type: 'capture' };
    const Item = encodeItem(committedItem({ ...identity, parts }, []));
    await shop.aws.call('dynamodb', 'PutItem', { TableName: 'store', Item });
    const refund = await shop.forge('x', claiming({ attributes: 'b', type: 'refund' }));
    await shop.forge('x', claiming({ ...parts, payload: 'exact' }));
    await shop.forge('x', claiming(parts));
    await shop.forge('x', claiming(undefined));

    expect((await shop.dlq('show', refund)).stdout).toMatch(
      /Committed +yes, with another type and set of attributes\n/,
    );
    const verdicts = (await shop.dlq('redrive', '--all', '--dry-run', '--json')).objects();
    expect(verdicts.map(({ state, differences = [] }) => [state, ...differences].join()).sort()).toEqual([
      'committed',
      'committed',
      'other-payload,payload',
      'other-payload,type,set of attributes',
    ]);
  });

  test('with malformed parts or a malformed type is not taken for ours', async (context) => {
    const shop = await createShop(context, { command });
    for (const change of [claiming('a'), claiming(null), claiming({ payload: 1 }), { type: 5 }]) {
      await shop.forge('x', change);
    }
    expect((await shop.dlq('list', '--json')).objects().map(({ reason }) => reason)).toEqual(Array(4).fill('Unknown'));
  });

  test('shows its type, and is found by it', async (context) => {
    const shop = await createShop(context, { command });
    const id = await shop.forge('x', { reason: 'UnknownType', type: 'charge.disputed' });
    await shop.forge('x', { reason: 'UnknownType', type: 'charge.pending' });
    expect((await shop.dlq('show', id)).stdout).toMatch(/Type +charge\.disputed\n/);
    const found = await shop.dlq('list', '--json', '--reason', 'UnknownType', '--match', 'Disputed');
    expect(found.objects()).toMatchObject([{ id }]);
  });
});
