import { ServiceError } from 'sqs-once/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { pointerIn, pointerText } from '../../../lib/message/payloads.js';
import { snsEnvelope } from '../../support/envelopes.js';
import { addBucket } from '../operations/bucket.js';
import { createShop, daysAgo, STACK } from '../operations/fixture.js';
import { bundleCommand } from './command.js';

const command = bundleCommand();
afterAll(command.remove);

const SMALL = '{"id":9007199254740993,"state":"bad"}';
const LARGE = `{"id":9007199254740993,"state":"bad","notes":"${'é'.repeat(1_500_000)}"}`;
const mended = (payload) => payload.replace('bad', 'mended');
const sizeOf = (payload) => ({ DataType: 'Number', StringValue: String(Buffer.byteLength(payload)) });

async function open(context) {
  const shop = await createShop(context, { command });
  const bucket = await addBucket(shop, 'payloads');
  const output = { sqsOnce: 'consumer', ...shop.consumer, payloadBuckets: ['payloads'] };
  shop.aws.registerStack('shop', { Payments: JSON.stringify(output) });
  return Object.assign(shop, {
    bucket,
    s3Calls: () =>
      shop.requests.filter(({ operation }) => operation.endsWith('Object')).map(({ operation }) => operation),
    async deadPointer(payload) {
      const MessageAttributes = { ExtendedPayloadSize: sizeOf(payload) };
      return shop.moveByPolicy(await bucket.put('in/1', payload), { MessageAttributes });
    },
    edit: (...args) =>
      shop.start(['dlq', 'redrive', '--all', '--edit', '--yes', '--keep-steps', ...args, ...STACK], {
        env: { EDITOR: 'sed -i.bak s/bad/mended/' },
      }).done,
  });
}

describe.concurrent('a dead letter that points to S3', () => {
  test('is shown with its payload, in an SNS envelope too', async (context) => {
    const shop = await open(context);
    const pointer = await shop.bucket.put('in/1', SMALL);
    const [plain, wrapped] = [await shop.forge(pointer), await shop.forge({ ...snsEnvelope(''), Message: pointer })];
    expect((await shop.dlq('show', plain)).stdout).toContain(`${pointer}\n\nPayload at s3://payloads/in/1\n${SMALL}\n`);
    const [{ payload }] = (await shop.dlq('show', wrapped, '--json')).objects();
    expect(payload).toEqual({ location: 's3://payloads/in/1', text: SMALL });
  });

  test('is followed only into a bucket that the stack or the operator names', async (context) => {
    const shop = await open(context);
    const id = await shop.forge(await (await addBucket(shop, 'payroll')).put('secret', SMALL));
    const climbing = await shop.forge(pointerText({ bucket: 'payloads', key: '../payroll/secret' }));
    expect((await shop.dlq('show', id)).stdout).toMatch(/Not shown.*payroll.*--payload-bucket/);
    expect((await shop.dlq('show', climbing)).stdout).toMatch(/Not shown.*out of its bucket/);
    const file = shop.file('large.json', LARGE);
    expect((await shop.dlq('redrive', '--id', id, '--yes', '--body-file', file)).stderr).toContain('--payload-bucket');
    expect(shop.s3Calls()).toEqual(['PutObject']);
    expect((await shop.dlq('show', id, '--payload-bucket', 'payroll')).stdout).toContain(SMALL);
  });

  test('is still shown when its object is missing or may not be read', async (context) => {
    const shop = await open(context);
    const id = await shop.forge(pointerText({ bucket: 'payloads', key: 'gone' }));
    const missing = await shop.dlq('show', id);
    expect(missing.stdout).toMatch(/No ledger.*Not shown.*does not exist/s);
    expect(missing.status).toBe(0);
    shop.on('HeadObject', () => Promise.reject(new ServiceError('AccessDenied', 'No', { status: 403 })));
    const denied = await shop.dlq('show', id);
    expect(denied.stdout).toMatch(/No ledger.*Not shown.*s3:GetObject/s);
    expect(denied.status).toBe(0);
  });

  test('is exported and redriven as the pointer, without a call to S3', async (context) => {
    const shop = await open(context);
    await shop.deadPointer(SMALL);
    const [pointer] = shop.bodies(shop.dlqUrl);
    expect((await shop.dlq('export')).objects()).toMatchObject([{ body: pointer }]);
    await shop.dlq('redrive', '--all', '--yes');
    expect(shop.aws.peek(shop.queueUrl)).toMatchObject([
      { Body: pointer, MessageAttributes: { ExtendedPayloadSize: sizeOf(SMALL) } },
    ]);
    expect(shop.s3Calls()).toEqual(['PutObject']);
  });
});

describe.concurrent('an edited payload', () => {
  test('that fits travels in the message, which no longer looks like a pointer', async (context) => {
    const shop = await open(context);
    await shop.deadPointer(SMALL);
    await shop.edit();
    const [{ Body, MessageAttributes }] = shop.aws.peek(shop.queueUrl);
    expect(Body).toBe(mended(SMALL));
    expect(Object.keys(MessageAttributes)).toEqual(['once.edit', 'once.id', 'once.firstSentAt']);
  });

  test('that is large goes into a new object, and the old one stays as it was', async (context) => {
    const shop = await open(context);
    await shop.deadPointer(LARGE);
    await shop.edit();
    const [{ Body, MessageAttributes }] = shop.aws.peek(shop.queueUrl);
    const { key } = pointerIn(Body);
    expect(key).toMatch(/^in\/[\w-]{43}$/);
    expect(MessageAttributes.ExtendedPayloadSize).toEqual(sizeOf(mended(LARGE)));
    expect((await shop.bucket.get(key)) === mended(LARGE)).toBe(true);
    expect((await shop.bucket.get('in/1')) === LARGE).toBe(true);
  });

  test('stays in its SNS envelope', async (context) => {
    const shop = await open(context);
    const tenant = { Type: 'String', Value: 'acme' };
    const MessageAttributes = { tenant, ExtendedPayloadSize: { Type: 'Number', Value: '37' } };
    await shop.forge({ ...snsEnvelope(''), Message: await shop.bucket.put('in/1', SMALL), MessageAttributes });
    await shop.edit();
    expect(shop.bodies().map((body) => JSON.parse(body))).toEqual([
      { ...snsEnvelope(''), Message: mended(SMALL), MessageAttributes: { tenant } },
    ]);
  });

  test('that is left as it was keeps its pointer', async (context) => {
    const shop = await open(context);
    await shop.deadPointer(mended(SMALL));
    const pointers = shop.bodies(shop.dlqUrl);
    await shop.edit();
    expect(shop.bodies()).toEqual(pointers);
  });

  test('is not written by a dry run, or for a message that stays', async (context) => {
    const shop = await open(context);
    await shop.forge(await shop.bucket.put('in/1', LARGE), { firstSentAt: daysAgo(41) });
    expect((await shop.edit('--dry-run', '--force')).stdout).toBe('1 would move to payments.\n');
    expect((await shop.edit()).stderr).toContain('older than the dedup retention');
    expect(shop.s3Calls().filter((call) => call === 'PutObject')).toHaveLength(1);
  });

  test('is refused if it breaks the JSON, is a pointer or cannot be written', async (context) => {
    const shop = await open(context);
    await shop.deadPointer(SMALL);
    shop.on('PutObject', () => Promise.reject(new ServiceError('AccessDenied', 'No', { status: 403 })));
    for (const [contents, cause] of [
      ['{oops', 'the new one is not'],
      [pointerText({ bucket: 'payloads', key: 'other' }), 'Give the payload itself'],
      [LARGE, 'could not be written to payloads'],
    ]) {
      const { stderr } = await shop.dlq(
        'redrive',
        '--all',
        '--yes',
        '--keep-steps',
        '--body-file',
        shop.file('new.json', contents),
      );
      expect(stderr).toContain(cause);
    }
    expect(shop.bodies()).toEqual([]);
    expect(shop.bodies(shop.dlqUrl)).toHaveLength(1);
  });

  test('can come from a file when the object is gone', async (context) => {
    const shop = await open(context);
    await shop.forge(pointerText({ bucket: 'payloads', key: 'gone' }));
    expect((await shop.edit()).stderr).toMatch(/does not exist.*--body-file/);
    await shop.dlq('redrive', '--all', '--yes', '--body-file', shop.file('new.json', SMALL));
    expect(shop.bodies()).toEqual([SMALL]);
  });
});
