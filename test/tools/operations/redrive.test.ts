import { ConnectionCut, ServiceError } from 'sqs-once/testing';
import { describe, expect, test, vi } from 'vitest';
import { browse } from '../../../lib/tools/operations/browse.js';
import { FailureGroups } from '../../../lib/tools/operations/groups.js';
import { snsEnvelope } from '../../support/envelopes.js';
import { daysAgo, range, text } from './fixture.js';
import { openShop as open } from './operator.js';

const MIB = 1024 * 1024;

describe('a scan', () => {
  test('goes on past empty replies', async (context) => {
    const shop = await open(context);
    await shop.fill(range(25));
    let polls = 0;
    shop.on('ReceiveMessage', async (input, next) => (++polls % 3 === 0 ? next(input) : {}));
    expect(await shop.look()).toMatchObject({ read: 25, unseen: 0 });
    expect(shop.requests.findLast(({ operation }) => operation === 'ReceiveMessage').input.WaitTimeSeconds).toBe(1);
  });

  test('goes on past an empty reply when the count has proved too low', async (context) => {
    const shop = await open(context);
    await shop.fill(range(25));
    shop.on('GetQueueAttributes', async (input, next) => {
      const { Attributes } = await next(input);
      return { Attributes: { ...Attributes, ApproximateNumberOfMessages: '3' } };
    });
    let polls = 0;
    shop.on('ReceiveMessage', async (input, next) => (++polls === 2 ? {} : next(input)));
    expect((await shop.look()).read).toBe(25);
  });

  test('counts a message once although its visibility runs out, and lets it go under its new handle', async (context) => {
    const shop = await open(context);
    await shop.fill(range(25));
    let polls = 0;
    shop.on('ReceiveMessage', (input, next) => {
      if (++polls === 3) shop.aws.clock.advance(3_600_000);
      return next(input);
    });
    const { letters } = await shop.look();
    expect(shop.aws.peek(shop.dlqUrl)[0].Attributes.ApproximateReceiveCount).toBe('2');
    expect([letters.length, shop.hidden()]).toEqual([25, 0]);
  });

  test('keeps what it has read out of sight for as long as it takes', async (context) => {
    const shop = await open(context);
    await shop.fill([1]);
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'Date'] });
    context.onTestFinished(() => void vi.useRealTimers());
    async function dawdle() {
      for (const _ of range(4)) {
        const renewed = new Promise((resolve) =>
          shop.on('ChangeMessageVisibilityBatch', (input, next) => next(input).finally(resolve)),
        );
        vi.advanceTimersByTime(20_000);
        await renewed;
        expect(shop.hidden()).toBe(1);
      }
    }
    expect(await browse(shop.access, {}, dawdle, {})).toMatchObject({ read: 1 });
  });

  test('ends although new messages keep coming', async (context) => {
    const shop = await open(context);
    await shop.fill(range(5));
    shop.aws.clock.advance(5000);
    shop.on('ReceiveMessage', async (input, next) => {
      await shop.fill(['new']);
      return next(input);
    });
    expect(await shop.look()).toMatchObject({ read: 5, late: 4 });
  });

  test('says how many another reader holds', async (context) => {
    const shop = await open(context);
    await shop.fill(range(12));
    await shop.aws.call('sqs', 'ReceiveMessage', { QueueUrl: shop.dlqUrl, MaxNumberOfMessages: 10 });
    expect(await shop.look()).toMatchObject({ read: 2, unseen: 10 });
  });

  test('does not receive from a queue with a redrive policy unless told to', async (context) => {
    const shop = await open(context);
    await shop.put(shop.queueUrl, { id: 'live' });
    shop.access.sqs = shop.sqs;
    shop.access.consumer = { name: 'by hand', deadLetterQueueUrl: shop.queueUrl };
    await expect(shop.look()).rejects.toThrow('has a redrive policy');
    expect(shop.requests.map(({ operation }) => operation)).not.toContain('ReceiveMessage');
    shop.access.ignoreRedrivePolicy = true;
    expect((await shop.look()).read).toBe(1);
  });

  test('finds text in any case, composition or JSON spelling', async (context) => {
    const shop = await open(context);
    for (const body of ['"CAFÉ"', '"cafe\u0301"', '"caf\\u00e9"', '"cafe"']) await shop.forge(body);
    expect((await shop.look({ match: 'Café' })).selected).toBe(3);
  });

  test('groups errors that differ in ids and values, but not in field names', async (context) => {
    const shop = await open(context);
    for (const [name, errorMessage] of [
      ['ann', `Order ${crypto.randomUUID()} of "ann" (a@example.com) is 1.50 short.`],
      ['bo', `Order ord_9x of "bo" (b@example.org) is 20 short.`],
      ['ann', 'Bad "name"'],
      ['ann', 'Bad "sku"'],
      ['ann', "Can't find 'ann'"],
      ['bo', "Can't find 'bo'"],
      ['ann', '订单17不存在'],
      ['ann', '订单4不存在'],
      ['ann', '订单4已取消'],
      ['ann', `Order 7: ${'x'.repeat(400)}`],
      ['ann', `Order 1234: ${'x'.repeat(400)}`],
    ]) {
      await shop.forge({ name, sku: 1 }, { errorMessage });
    }
    const groups = new FailureGroups();
    for (const letter of (await shop.look()).letters) groups.add(letter);
    expect(Object.fromEntries(groups.largestFirst().map(({ pattern, count }) => [pattern, count]))).toEqual({
      'Order * of "*" (*) is * short.': 2,
      'Bad "name"': 1,
      'Bad "sku"': 1,
      "Can't find '*'": 2,
      '订单*不存在': 2,
      '订单*已取消': 1,
      [`Order *: ${'x'.repeat(290)}…`]: 2,
    });
  });
});

describe('a redrive', () => {
  test('sends once and deletes for good when the visibility runs out in between', async (context) => {
    const shop = await open(context);
    await shop.fill(range(3));
    const stop = shop.on('SendMessageBatch', async (input, next) => {
      stop();
      // Somebody else's receive makes our handles stale, so the delete succeeds and does nothing.
      shop.aws.clock.advance(60_000);
      await shop.aws.call('sqs', 'ReceiveMessage', {
        QueueUrl: shop.dlqUrl,
        MaxNumberOfMessages: 10,
        VisibilityTimeout: 0,
      });
      return next(input);
    });
    expect(await shop.redrive()).toMatchObject({ read: 3, undeleted: 0 });
    expect([shop.ids(), shop.ids(shop.dlqUrl)]).toEqual([[0, 1, 2], []]);
  });

  test.for([false, true])('ends when all come straight back, each sent once (FIFO: %s)', async (fifo, context) => {
    const shop = await open(context, { fifo });
    await shop.deadLetter(range(25).map((id) => ({ id, group: `g${id % 2}` })));
    shop.broken = true;
    shop.on('SendMessageBatch', async (input, next) => {
      const reply = await next(input);
      await shop.consume();
      return reply;
    });
    const { verdicts, late, unseen } = await shop.redrive();
    expect([verdicts.length, unseen, shop.ids(shop.dlqUrl).length, shop.hidden()]).toEqual([25, 0, 25, 0]);
    expect(late).toBeGreaterThan(0);
  });

  test('reports a delete that SQS refused', async (context) => {
    const shop = await open(context);
    await shop.fill([1]);
    shop.on('DeleteMessageBatch', async ({ Entries }) => ({
      Failed: Entries.map(({ Id }) => ({ Id, Code: 'InternalError' })),
    }));
    expect((await shop.redrive()).verdicts).toMatchObject([{ outcome: 'moved', leftInDlq: 'yes' }]);
    expect(shop.hidden()).toBe(0);
  });

  test('deletes nothing when the reply to its send is lost', async (context) => {
    const shop = await open(context);
    await shop.fill([1]);
    shop.on('SendMessageBatch', (input, next) => next(input).then(() => Promise.reject(new ConnectionCut())));
    await expect(shop.redrive()).rejects.toThrow();
    expect([shop.ids(shop.dlqUrl), shop.hidden(), new Set(shop.onceIds()).size]).toEqual([[1], 0, 1]);
  });

  test('is not held up by one entry that fails its whole call', async (context) => {
    const shop = await open(context);
    await shop.fill([1, 'bad', 3]);
    shop.on('SendMessageBatch', async (input, next) => {
      if (JSON.stringify(input).includes('\\"bad')) throw new ServiceError('InvalidParameterValue', 'No');
      return next(input);
    });
    expect((await shop.redrive()).whys).toEqual(['The send failed: InvalidParameterValue: No']);
    expect([shop.ids().sort(), shop.ids(shop.dlqUrl)]).toEqual([[1, 3], ['bad']]);
  });

  test('keeps to its rate', async (context) => {
    const shop = await open(context);
    await shop.fill(range(12));
    const start = performance.now();
    await shop.redrive({}, { rate: 20 });
    expect([shop.ids().length, performance.now() - start > 490]).toEqual([12, true]);
  });

  test('refuses an edit that breaks the JSON', async (context) => {
    const shop = await open(context);
    await shop.fill([1]);
    expect((await shop.redrive({}, { body: '{oops' })).whys).toEqual(['The old body is JSON and the new one is not.']);
  });

  test('never takes a queue of another Region for its namesake in this one', async (context) => {
    const shop = await open(context);
    await shop.fill([1]);
    const arn = shop.arnOf(shop.queueUrl).replace('us-east-1', 'eu-west-1');
    await expect(shop.redrive({}, { to: arn })).rejects.toThrow(/eu-west-1.*us-east-1/);
    expect(shop.ids()).toEqual([]);
  });

  test('calls a committed message a duplicate unless its body has really changed', async (context) => {
    const shop = await open(context);
    await shop.deadLetter([{ id: 'p' }]);
    await shop.put(shop.queueUrl, { id: 'p' });
    await shop.consume();
    const stateWith = async (body) => (await shop.redrive({}, { body, dryRun: true, force: true })).verdicts[0].state;
    expect([await stateWith('{"id":"p"}'), await stateWith('{"id":"p","amount":1}')]).toEqual([
      'committed',
      'other-payload',
    ]);
  });

  test('takes back a dead letter that had no room for its reason, which says where that is', async (context) => {
    const shop = await open(context);
    await shop.deadLetter(['{"amount":5}'.padEnd(MIB - 60)]);
    const [{ error, transportId }] = (await shop.look()).letters;
    expect(error).toContain("the function's log");
    expect((await shop.redrive()).whys).toEqual([expect.stringContaining('no room for once.firstSentAt')]);
    await shop.redrive({}, { force: true });
    expect(shop.onceIds()).toEqual([transportId]);
    await shop.consume();
    expect([await shop.balance(), shop.bodies(shop.dlqUrl)]).toEqual([5, []]);
  });

  test.for([20, MIB - 200])('carries the age of %i bytes through a second trip', async (bytes, context) => {
    const shop = await open(context);
    const firstSentAt = daysAgo(38);
    await shop.put(shop.dlqUrl, '{"id":"p"}'.padEnd(bytes), {
      MessageAttributes: { 'once.firstSentAt': text(firstSentAt) },
    });
    expect((await shop.redrive()).verdicts).toMatchObject([{ outcome: 'moved' }]);
    await shop.deadLetter([]);
    expect((await shop.look()).letters).toMatchObject([{ firstSentAt }]);
  });

  test.for([
    [40, 38.9, 39.1],
    [1, 0.7, 0.8],
  ])('leaves a margin to a retention of %i days', async ([days, young, old], context) => {
    const shop = await open(context);
    const store = { tableName: 'store', retentionSeconds: days * 86_400 };
    await shop.forge({ id: 'young' }, { store, firstSentAt: daysAgo(young) });
    await shop.forge({ id: 'old' }, { store, firstSentAt: daysAgo(old) });
    expect((await shop.redrive()).whys).toEqual([expect.stringContaining('nearly as old as the dedup retention')]);
    expect(shop.ids()).toEqual(['young']);
  });
});

describe('on a FIFO DLQ', () => {
  const group = (name, count) => range(count).map((n) => `${name}${n}`);
  const inGroup = (ids, name) => ids.filter((id) => id.startsWith(name));

  test('a full redrive gets past the first ten, in order', async (context) => {
    const shop = await open(context, { fifo: true });
    await shop.fill([...group('A', 25), ...group('B', 12)]);
    expect(await shop.redrive()).toMatchObject({ selected: 37, unseen: 0 });
    expect([inGroup(shop.ids(), 'A'), inGroup(shop.ids(), 'B')]).toEqual([group('A', 25), group('B', 12)]);
  });

  test('a group stays in order when its visibility runs out in the middle of a batch', async (context) => {
    const shop = await open(context, { fifo: true });
    // Enough for two workers. The first batch is A0 to A2.
    await shop.fill(group('A', 10));
    let polls = 0;
    for (const n of range(190)) await shop.forge({ id: `C${n}`, group: `C${n}` });
    const overtakable = new Promise((resolve) => {
      shop.on('ReceiveMessage', async (input, next) => {
        const reply = await next({ ...input, MaxNumberOfMessages: polls++ === 0 ? 3 : 10 });
        if (reply.Messages?.some(({ Body }) => Body.includes('"A3"'))) setTimeout(resolve, 300);
        return reply;
      });
    });
    shop.on('SendMessageBatch', async (input, next) => {
      if (!input.Entries.some(({ MessageBody }) => MessageBody.includes('"A1"'))) return next(input);
      shop.aws.clock.advance(60_000);
      await overtakable;
      return next(input);
    });
    await shop.redrive();
    expect([inGroup(shop.ids(), 'A'), shop.ids().length, shop.ids(shop.dlqUrl)]).toEqual([group('A', 10), 200, []]);
  });

  test('a failed send holds back its own group alone', async (context) => {
    const shop = await open(context, { fifo: true });
    await shop.fill([...group('A', 14), ...group('B', 3)]);
    shop.refuseSends('"A2"');
    expect((await shop.redrive()).whys).toHaveLength(12);
    expect(inGroup(shop.ids(), 'A')).toEqual(['A0', 'A1']);
    expect(inGroup(shop.ids(), 'B')).toEqual(group('B', 3));
    expect((await shop.discard()).map(({ body }) => JSON.parse(body).id)).toEqual(group('A', 14).slice(2));
  });

  test('a message is as old as its first receive, although the redrive policy restarts its clock', async (context) => {
    const shop = await open(context, { fifo: true });
    await shop.put(shop.queueUrl, { id: 'p' });
    await shop.aws.call('sqs', 'ReceiveMessage', { QueueUrl: shop.queueUrl });
    shop.aws.clock.advance(86_400_000);
    await shop.moveByPolicy({ id: 'behind' });
    const [{ sentAt, firstSentAt }] = (await shop.look()).letters;
    expect(Date.parse(sentAt) - Date.parse(firstSentAt)).toBeGreaterThanOrEqual(86_400_000);
  });

  test('a message passes an unselected one only when told to', async (context) => {
    const shop = await open(context, { fifo: true });
    await shop.fill(['A0', 'A1', 'B1']);
    expect((await shop.redrive({ match: '1","group' })).whys).toEqual([expect.stringContaining('--out-of-order')]);
    expect(shop.ids()).toEqual(['B1']);
    await shop.redrive({ match: '1","group' }, { outOfOrder: true });
    expect([shop.ids(), shop.ids(shop.dlqUrl)]).toEqual([['B1', 'A1'], ['A0']]);
  });
});

describe('dead letters that we did not write', () => {
  test('keep the id that the consumer would have used', async (context) => {
    const shop = await open(context);
    const messageId = await shop.moveByPolicy({ amount: 1 });
    await shop.put(shop.dlqUrl, snsEnvelope({ amount: 2 }));
    await shop.put(shop.dlqUrl, 'plain', { MessageAttributes: { 'once.id': text('ours') } });
    await shop.redrive();
    expect(shop.onceIds()).toEqual([messageId, 'notification-1', 'ours']);
  });

  test('go without their age or their id only by force', async (context) => {
    const shop = await open(context);
    const tight = await shop.moveByPolicy('a'.repeat(MIB - 50));
    await shop.moveByPolicy('b'.repeat(MIB));
    await shop.moveByPolicy(JSON.stringify(snsEnvelope('c')).padEnd(MIB));
    expect((await shop.redrive()).whys).toEqual(
      ['firstSentAt', 'id', 'firstSentAt'].map((name) => expect.stringContaining(`no room for once.${name}`)),
    );
    await shop.redrive({}, { force: true });
    expect(shop.onceIds()).toEqual([tight, undefined, undefined]);
    expect([shop.bodies().map(({ length }) => length), shop.bodies(shop.dlqUrl)]).toEqual([[MIB - 50, MIB, MIB], []]);
  });

  test('keep their attributes unfolded for a consumer that may not be ours', async (context) => {
    const shop = await open(context);
    shop.access.consumer = { name: 'by hand', deadLetterQueueUrl: shop.dlqUrl };
    const attributes = (count) => Object.fromEntries(range(count).map((n) => [`a${n}`, text('x')]));
    const nine = await shop.put(shop.dlqUrl, 'nine', { MessageAttributes: attributes(9) });
    await shop.put(shop.dlqUrl, 'ten', { MessageAttributes: attributes(10) });
    expect((await shop.redrive()).whys).toEqual([
      expect.stringContaining('no room for once.firstSentAt'),
      expect.stringContaining('no room for once.id'),
    ]);
    await shop.redrive({}, { force: true });
    expect(shop.aws.peek(shop.queueUrl).map(({ MessageAttributes }) => MessageAttributes)).toEqual([
      { ...attributes(9), 'once.id': text(nine) },
      attributes(10),
    ]);
  });

  test('are read whatever their once.failure holds', async (context) => {
    const shop = await open(context);
    for (const junk of ['{oops', 'null', '[]', '{"v":1}']) {
      await shop.put(shop.dlqUrl, 'x', {
        MessageAttributes: { 'once.failure': text(junk), 'once.firstSentAt': text(junk.repeat(2)) },
      });
    }
    for (const change of [{ errorMessage: {} }, { firstSentAt: 'soon' }, { store: null }, { v: 2 }])
      await shop.forge('x', change);
    expect((await shop.look()).letters.map(({ reason }) => reason)).toEqual([
      ...Array(7).fill('Unknown'),
      'NewerFormat',
    ]);
    expect([(await shop.redrive()).whys, shop.bodies().length]).toEqual([[expect.stringContaining('Upgrade')], 7]);
  });

  test('cannot choose a queue, a table or a longer retention', async (context) => {
    const shop = await open(context);
    const otherUrl = await shop.createQueue('payroll');
    const store = { tableName: 'accounts', retentionSeconds: 10 ** 9, pk: 'consumer#payments#p' };
    await shop.forge({ id: 'queue' }, { sourceQueue: shop.arnOf(otherUrl) });
    await shop.forge({ id: 'table' }, { store });
    await shop.forge({ id: 'age' }, { store, firstSentAt: daysAgo(41) });
    const { verdicts, whys } = await shop.redrive({}, { dryRun: true });
    expect(whys.sort()).toEqual([expect.stringContaining('40 days'), expect.stringMatching(/payroll.*--to/)]);
    expect(verdicts.flatMap(({ state }) => state ?? [])).toEqual(['unknown']);
    const reads = shop.requests.filter(({ operation }) => operation.endsWith('GetItem'));
    expect(JSON.stringify(reads)).not.toMatch(/accounts|consumer#/);

    await shop.redrive();
    expect([shop.ids(), shop.ids(otherUrl)]).toEqual([['table'], []]);
    await shop.redrive({}, { to: 'payroll' });
    expect(shop.ids(otherUrl)).toEqual(['queue']);
  });

  test('in a shared DLQ go each to its own source, and nowhere if they name none', async (context) => {
    const shop = await open(context);
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: shop.arnOf(shop.dlqUrl), maxReceiveCount: 3 });
    const otherUrl = await shop.createQueue('refunds', { RedrivePolicy });
    await shop.forge({ id: 'payment' });
    await shop.forge({ id: 'refund' }, { sourceQueue: shop.arnOf(otherUrl) });
    await shop.put(shop.dlqUrl, { id: 'stray' });
    expect((await shop.redrive()).whys).toEqual([expect.stringContaining('2 queues feed this DLQ')]);
    expect([shop.queueUrl, otherUrl, shop.dlqUrl].map(shop.ids)).toEqual([['payment'], ['refund'], ['stray']]);
  });
});
