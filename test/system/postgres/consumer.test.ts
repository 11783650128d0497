import { SpanStatusCode, trace } from '@opentelemetry/api';
import { PermanentError, RetryLater } from 'sqs-once';
import { tracing } from 'sqs-once/otel';
import { describe, expect, test, vi } from 'vitest';
import { recordSpans } from '../../support/spans.js';
import { cancelled, deferred, denied, lambdaContext, never } from '../../support/world.js';
import { HOUR, LIBRARIES, useServer } from './ledger.js';

const createLedger = useServer();
const exporter = recordSpans();
const numbered = (count) => Array.from({ length: count }, (_, id) => ({ id }));

describe.each(LIBRARIES)('a consumer with %s', (library) => {
  async function run(makeHandler, options = {}) {
    const ledger = await createLedger(library);
    await ledger.world.send({ id: 'p1' });
    await ledger.world.runFor(HOUR, ledger.world.lambda(makeHandler(ledger), options));
    return ledger;
  }
  const withWork = (work, options) =>
    run((ledger) => (_message, tx) => tx.sql('credit', ledger.database, (sql, tx) => work(ledger, sql, tx)), options);

  test('commits once, and later runs get the result without running the work', async () => {
    const [results, runs] = [[], []];
    const value = { at: new Date(0), text: "it's $$ \0 💶 \ud800 \\" };
    const ledger = await run(({ database, work }) => async ({ body, attempt }, tx) => {
      results.push(
        await tx.sql('credit', database, (sql, tx) => runs.push(1) && work(body)(sql, tx).then(() => value)),
      );
      if (attempt === 1) throw new Error('later');
    });
    expect(results).toEqual([value, value]);
    expect(runs).toHaveLength(1);
    expect(await ledger.cents()).toBe(5);
    expect(ledger.world.bodies(ledger.world.outUrl)).toEqual([{ id: 'p1' }]);
  });

  test('costs at most five round trips and two plain writes, and a known duplicate none', async () => {
    const { world, relay, database, credit } = await createLedger(library);
    const lambda = world.lambda((_message, tx) =>
      tx.sql('credit', database, (sql) => credit(sql, 'a', 5).then(() => {})),
    );
    async function costOf(id) {
      await world.send({ id });
      [relay.roundTrips, world.requests.length] = [0, 0];
      await world.poll(lambda);
      return { roundTrips: relay.roundTrips, store: world.requests.map(({ operation }) => operation) };
    }
    await costOf('opens the connection');
    const roundTrips = ['pg', 'drizzle'].includes(library) ? 3 : 5;
    expect(await costOf('p1')).toEqual({ roundTrips, store: ['BatchGetItem', 'PutItem', 'PutItem'] });
    expect(await costOf('p1')).toEqual({ roundTrips: 0, store: ['BatchGetItem'] });
    expect(relay.sent).not.toMatch(/\b(set_config|prepare|savepoint|advisory|skip locked|create)\b|(^|[\0;])\W*set\b/i);
  });

  test('applies two copies at once, in two invocations, once', async () => {
    const { world, database, work, cents, receipts, reasons } = await createLedger(library);
    await world.sendAll([{ id: 'p1' }, { id: 'p1' }]);
    const events = [1, 2].map(() => world.aws.receiveEvent({ queueUrl: world.queueUrl, batchSize: 1 }));
    const slowly = vi.fn((sql, tx) =>
      work({ id: 'p1' })(sql, tx).then(() => new Promise((end) => setTimeout(end, 200))),
    );
    const handler = (_message, tx) => tx.sql('credit', database, slowly);
    const responses = await Promise.all(events.map((event) => world.lambda(handler)(event, lambdaContext())));
    expect(responses).toEqual([{ batchItemFailures: [] }, { batchItemFailures: [] }]);
    expect(slowly).toHaveBeenCalledTimes(1);
    expect(await cents()).toBe(5);
    expect(receipts()).toEqual(['p1']);
    expect(reasons()).toEqual([]);
  });

  test('knows a duplicate and a reused key by the row alone, when the store has lost them', async () => {
    const { world, cents, receipts, reasons, handler } = await run((ledger) => ledger.handler);
    for (const body of [{ id: 'p1' }, { id: 'p1', cents: 7 }]) {
      for (const { pk } of await world.scan('store'))
        await world.aws.call('dynamodb', 'DeleteItem', { TableName: 'store', Key: { pk: { S: pk } } });
      await world.send(body);
      await world.runFor(HOUR, world.lambda(handler));
    }
    expect(await cents()).toBe(5);
    expect(receipts()).toEqual(['p1']);
    expect(reasons()).toEqual(['KeyReused']);
  });

  test('sends what it published although the handler then fails, and the dead letter shows the step', async () => {
    const { world, receipts } = await run(({ handler }) => async (message, tx) => {
      await handler(message, tx);
      throw new PermanentError('no');
    });
    expect(receipts()).toEqual(['p1']);
    expect(world.failures()).toMatchObject([{ steps: [{ name: 'credit', kind: 'sql', state: 'done' }] }]);
  });

  test('runs no SQL before the store has its start, and sends after a store that failed since', async () => {
    const { world, handler, cents, receipts } = await createLedger(library);
    await world.send({ id: 'p1' });
    const mend = world.fault('PutItem', denied);
    await world.poll(world.lambda(handler));
    expect(await cents()).toBe(0);
    mend();
    const mendOutbox = world.fault('PutItem', ({ Item }, next) => (Item.outbox ? denied() : next()));
    await world.again(world.lambda(handler));
    expect(await cents()).toBe(5);
    expect(receipts()).toEqual([]);
    mendOutbox();
    await world.runFor(HOUR, world.lambda(handler));
    expect(await cents()).toBe(5);
    expect(receipts()).toEqual(['p1']);
  });

  test('keeps a FIFO group in order while its database is down for hours, and uses no attempt', async () => {
    const { world, relay, handler, cents, receipts, reasons } = await createLedger(library, { fifo: true });
    await world.sendAll(numbered(4));
    const lambda = world.lambda(handler, { maxAttempts: 1 });
    relay.refuses = true;
    await world.runFor(2 * HOUR, lambda);
    relay.refuses = false;
    await world.runFor(HOUR, lambda);
    expect(reasons()).toEqual([]);
    expect(receipts()).toEqual([0, 1, 2, 3]);
    expect(await cents()).toBe(20);
  });

  test.each(['serializable', 'repeatable read', undefined])(
    'runs the work again after a deadlock or a failure to serialise (%s)',
    async (isolation) => {
      const { world, database, credit, run, cents, receipts } = await createLedger(library);
      await world.sendAll([
        { id: 'ab', from: 'a', to: 'b' },
        { id: 'ba', from: 'b', to: 'a' },
      ]);
      const [bothHoldOne, levels] = [deferred(), []];
      const work = (body) => async (sql, tx) => {
        await credit(sql, body.from, 1);
        tx.publish('out', { id: body.id });
        const [{ level }] = await run(sql, "SELECT current_setting('transaction_isolation') AS level");
        if (levels.push(level) === 2) bothHoldOne.resolve();
        await bothHoldOne.promise;
        await credit(sql, body.to, 10);
      };
      const { failed } = await world.poll(
        world.lambda(({ body }, tx) => tx.sql('move', database, work(body), { isolation })),
      );
      expect(failed).toEqual([]);
      expect(levels.length).toBeGreaterThan(2);
      expect(new Set(levels)).toEqual(new Set([isolation ?? 'read committed']));
      expect({ a: await cents('a'), b: await cents('b') }).toEqual({ a: 11, b: 11 });
      expect(world.queued(world.outUrl)).toHaveLength(2);
      expect(receipts().sort()).toEqual(['ab', 'ba']);
    },
  );

  test('counts a broken constraint against the message, and logs no statement and no value', async () => {
    const { world, receipts } = await withWork(
      ({ run }, sql, tx) => tx.publish('out', {}) ?? run(sql, "INSERT INTO accounts VALUES ('s3cret', -1)"),
      { maxAttempts: 2 },
    );
    expect(world.failures()).toMatchObject([
      { limit: 'maxAttempts', errorMessage: expect.stringMatching(/no_overdraft|s3cret/), steps: [] },
    ]);
    expect(world.stdout.join()).toContain('SQLSTATE 23514');
    expect(world.stdout.join()).not.toMatch(/s3cret|INSERT/);
    expect(receipts()).toEqual([]);
  });

  test("logs no value from an error that is the cause of the user's own", async () => {
    const { world, reasons } = await withWork(({ credit }, sql) =>
      credit(sql, 'a', 's3cret').catch((cause) => Promise.reject(new PermanentError('Bad amount', { cause }))),
    );
    expect(reasons()).toEqual(['PermanentError']);
    expect(world.stdout.join()).not.toContain('s3cret');
  });

  test('never takes a swallowed error for a commit', async () => {
    const { world, cents, receipts } = await withWork(
      async ({ work, run }, sql, tx) => {
        await work({ id: 'p1' })(sql, tx);
        await run(sql, 'SELECT 1 / 0').catch(() => {});
      },
      { maxAttempts: 2 },
    );
    expect(world.failures()).toMatchObject([
      { errorName: 'WriteRefused', errorMessage: expect.stringContaining('caught') },
    ]);
    expect(await cents()).toBe(0);
    expect(receipts()).toEqual([]);
  });

  test('lets the work go on after an error that a savepoint has undone', async () => {
    const { cents, reasons } = await withWork(async ({ credit, run }, sql) => {
      await run(sql, 'SAVEPOINT mine');
      await credit(sql, 'a', -1).catch(() => run(sql, 'ROLLBACK TO mine'));
      await credit(sql, 'a', 5);
    });
    expect(reasons()).toEqual([]);
    expect(await cents()).toBe(5);
  });

  test.each([
    ['COMMIT', 5],
    ['ROLLBACK', 0],
  ])("never takes the user's own %s for a commit, or applies it again", async (command, applied) => {
    const handlerOf =
      ({ database, work, run }) =>
      (_message, tx) =>
        tx.sql('credit', database, (sql, tx) => work({ id: 'p1' })(sql, tx).then(() => run(sql, command)));
    const ledger = await run(handlerOf);
    const { world } = ledger;
    await world.send({ id: 'p1' });
    await world.runFor(HOUR, world.lambda(handlerOf(ledger)));
    const letter = {
      reason: 'InvalidTransaction',
      errorMessage: expect.stringContaining('its own transaction'),
      steps: [{ state: 'unknown' }],
    };
    expect(world.failures()).toMatchObject([letter, letter]);
    expect(await ledger.cents()).toBe(applied);
    expect(ledger.receipts()).toEqual([]);
  });

  test('applies none of the queries that were still waiting when one beside them failed', async () => {
    const { cents } = await withWork(
      ({ credit }, sql) => Promise.all([credit(sql, 'a', -5), ...numbered(6).map(() => credit(sql, 'b', 1))]),
      { maxAttempts: 2 },
    );
    expect(await cents('b')).toBe(0);
  });

  test("takes the library's own result of a statement as the step's result", async () => {
    const results = [];
    const { cents, reasons } = await run(({ database, credit }) => async ({ attempt }, tx) => {
      results.push(await tx.sql('credit', database, (sql) => credit(sql, 'a', 5)));
      if (attempt === 1) throw new Error('later');
    });
    const counted = { kysely: [{ numUpdatedRows: 1n }], prisma: { count: 1 } }[library] ?? { rowCount: 1, rows: [] };
    expect(reasons()).toEqual([]);
    expect(results).toMatchObject([counted, counted]);
    expect(await cents()).toBe(5);
  });

  test("commits work that has moved to a tenant's schema, even one with a table of our name", async () => {
    const { cents, reasons, receipts } = await withWork(async ({ run }, sql, tx) => {
      await run(sql, 'CREATE TEMPORARY TABLE sqs_once (LIKE public.sqs_once) ON COMMIT DROP');
      await run(sql, 'SET LOCAL search_path TO pg_temp');
      await run(sql, "UPDATE public.accounts SET cents = cents + 5 WHERE id = 'a'");
      tx.publish('out', { id: 'p1' });
    });
    expect(reasons()).toEqual([]);
    expect(receipts()).toEqual(['p1']);
    expect(await cents()).toBe(5);
  });

  test('commits nothing of work that returns during a query', async () => {
    const { world, cents } = await withWork(async ({ credit }, sql) => {
      await credit(sql, 'a', 1);
      void credit(sql, 'a', 2).then(() => credit(sql, 'a', 4));
      await new Promise(process.nextTick);
    });
    expect(world.failures()).toMatchObject([
      { reason: 'InvalidTransaction', errorMessage: expect.stringContaining('await') },
    ]);
    expect(await cents()).toBe(0);
  });

  test('lets no query through after the commit, and says so', async () => {
    let late;
    const { world, cents } = await run(({ database, credit }) => async (_message, tx) => {
      await tx.sql('credit', database, (sql) => {
        late = () => credit(sql, 'a', 100).catch(() => {});
        return credit(sql, 'a', 5).then(() => {});
      });
      void late();
      await new Promise((end) => setTimeout(end, 50));
    });
    expect(world.failures()).toMatchObject([{ reason: 'InvalidTransaction', steps: [{ state: 'done' }] }]);
    expect(await cents()).toBe(5);
  });

  test.each([
    ['too large', 'x'.repeat(360 * 1024), '350 KB'],
    ['a class instance', new URL('http://localhost'), 'plain data'],
  ])('rolls back work whose result is %s, and says why', async (_name, result, cause) => {
    const { world, cents } = await withWork(({ credit }, sql) => credit(sql, 'a', 5).then(() => result));
    expect(world.failures()).toMatchObject([
      { reason: 'InvalidTransaction', errorMessage: expect.stringContaining(cause) },
    ]);
    expect(await cents()).toBe(0);
  });

  test.each([
    [
      'a missing table',
      'sqs-once schema',
      ({ query, relay }) => query('ALTER TABLE sqs_once RENAME TO away').then(() => relay.url),
    ],
    ['a wrong password', 'password', ({ relay }) => relay.url.replace(':local@', ':wrong@')],
  ])('names %s, and loses nothing', async (_name, advice, breakIt) => {
    const ledger = await createLedger(library);
    const { world, work } = ledger;
    const { database } = await ledger.open(await breakIt(ledger));
    await world.send({ id: 'p1' });
    await world.runFor(
      120,
      world.lambda(({ body }, tx) => tx.sql('credit', database, work(body)), { maxAttempts: 1 }),
    );
    expect(world.logs()[0]).toMatchObject({
      reason: 'DatabaseUnavailable',
      errorMessage: expect.stringContaining(advice),
    });
    await ledger.query('ALTER TABLE IF EXISTS away RENAME TO sqs_once');
    await world.runFor(HOUR, world.lambda(ledger.handler));
    expect(await ledger.cents()).toBe(5);
  });

  test.each([
    ['in its own code', never],
    ['in a statement', ({ run }, sql) => run(sql, 'SELECT pg_sleep(600)::text')],
  ])('leaves no lock and no transaction when the work hangs %s', async (_name, hang) => {
    const ledger = await createLedger(library);
    const { world, database, credit, query } = ledger;
    await world.send({ id: 'p1' });
    const hanging = vi.fn((sql) => hang(ledger, sql));
    const handler = (_message, tx) => tx.sql('credit', database, (sql) => credit(sql, 'a', 5).then(() => hanging(sql)));
    await world.poll(world.lambda(handler), { timeoutSeconds: 4 });
    expect(hanging).toHaveBeenCalledTimes(1);
    expect(await query('SELECT cents FROM accounts FOR UPDATE NOWAIT')).toEqual([{ cents: 0 }, { cents: 0 }]);
    await expect.poll(ledger.openTransactions).toEqual([]);
    await world.runFor(HOUR, world.lambda(ledger.handler));
    expect(await ledger.cents()).toBe(5);
  });

  test('makes an answer final only when no stalled copy can commit any more', async () => {
    const { world, database, credit, cents } = await createLedger(library);
    await world.sendAll([{ id: 'p1' }, { id: 'p1' }]);
    const [stalled, later] = [1, 2].map(() => world.aws.receiveEvent({ queueUrl: world.queueUrl, batchSize: 1 }));
    const [started, thaw] = [deferred(), deferred()];
    world.fault('PutItem', (_input, next) => next().finally(() => started.resolve() ?? thaw.promise), 1);
    const handlerOf = (work) => (_message, tx) =>
      tx.sql('credit', database, work).catch((error) => {
        if (!(error instanceof PermanentError)) throw error;
        return tx.sql('refund', database, (sql) => credit(sql, 'b', 5).then(() => {}));
      });
    const stalling = world.lambda(handlerOf((sql) => credit(sql, 'a', 5).then(() => {})))(stalled, lambdaContext());
    await started.promise;
    await world.lambda(handlerOf(() => Promise.reject(new PermanentError('closed'))))(later, lambdaContext());
    thaw.resolve();
    await stalling;
    expect({ a: await cents('a'), b: await cents('b') }).toEqual({ a: 0, b: 5 });
  });

  test('refuses to guess once the row of an unfinished step may have expired', async () => {
    const { world, handler, query, cents, reasons } = await createLedger(library);
    await world.send({ id: 'p1' });
    const mend = world.fault('PutItem', ({ Item }, next) => (Item.outbox ? denied() : next()));
    const lambda = world.lambda(handler, { retentionSeconds: HOUR });
    await world.poll(lambda);
    mend();
    world.skip(2 * HOUR);
    await query('DELETE FROM sqs_once');
    await world.poll(lambda);
    expect(reasons()).toEqual(['CallOutcomeUnknown']);
    expect(await cents()).toBe(5);
  });

  test('removes expired rows, a bounded few at a time, and no others', async () => {
    const { world, database, query } = await createLedger(library);
    await query(`INSERT INTO sqs_once (id, created_at, expires_at, record)
      SELECT 'old-' || n, now(), extract(epoch FROM now()) - n, '{}' FROM generate_series(10, 409) n`);
    const count = async (test) =>
      Number((await query(`SELECT count(*) FROM sqs_once WHERE id ${test} 'old-%'`))[0].count);
    const lambda = world.lambda((_message, tx) => tx.sql('credit', database, () => {}));
    const left = new Set();
    let sent = 0;
    while (!left.has(0) && sent < 500) {
      await world.send({ id: sent++ });
      await world.poll(lambda);
      left.add(await count('LIKE'));
    }
    expect([...left].filter((rows) => rows < 400)).toEqual([144, 0]);
    expect(await count('NOT LIKE')).toBe(sent);
  });

  test("makes a span inside the message's, which is active in the work and quotes no SQL", async () => {
    exporter.reset();
    const failOnce = vi.fn().mockResolvedValueOnce('s3cret').mockResolvedValue(5);
    const active = [];
    await withWork(
      async ({ credit }, sql) => {
        active.push(trace.getActiveSpan().name);
        await credit(sql, 'a', await failOnce());
      },
      { tracing: tracing() },
    );
    const named = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
    const spans = named('sql credit');
    expect(active).toEqual(['sql credit', 'sql credit']);
    expect(spans.map(({ status }) => status.code)).toEqual([SpanStatusCode.ERROR, SpanStatusCode.UNSET]);
    expect(spans.map((span) => span.parentSpanContext)).toEqual(named('process in').map((span) => span.spanContext()));
    const recorded = exporter.getFinishedSpans().map(({ attributes, events, status }) => [attributes, events, status]);
    expect(JSON.stringify(recorded)).not.toMatch(/s3cret|accounts/);
  });

  test('rolls back work that asks to be retried later', async () => {
    const fail = vi.fn().mockRejectedValueOnce(new RetryLater(300));
    const { world, cents } = await withWork(({ credit }, sql) => credit(sql, 'a', 5).then(fail));
    expect(world.delays()).toEqual([300]);
    expect(await cents()).toBe(5);
  });
});

test('applies no part of an operation of Prisma that takes several statements, when the work fails during it', async () => {
  const { world, database, run, query } = await createLedger('prisma');
  await world.send({ id: 'p1' });
  const work = (sql) =>
    Promise.all([
      run(sql, 'SELECT pg_sleep(0.2)::text'),
      sql.accounts.upsert({ where: { id: 'c' }, create: { id: 'c', cents: 5 }, update: {} }),
      new Promise((_resolve, reject) => setTimeout(reject, 100, new Error('Not valid'))),
    ]);
  await world.poll(world.lambda((_message, tx) => tx.sql('open', database, work)));
  expect(await query("SELECT id FROM accounts WHERE id = 'c'")).toEqual([]);
});

test('applies no part of such an operation when it outlasts the deadline, with no connection free to cancel it', async () => {
  const { world, relay, database, query, openTransactions } = await createLedger('prisma', { max: 1 });
  await world.send({ id: 'p1' });
  const migration = query('BEGIN; LOCK accounts; SELECT pg_sleep(3); COMMIT');
  await expect.poll(() => query("SELECT 1 FROM pg_locks WHERE relation = 'accounts'::regclass")).toHaveLength(1);
  const work = (sql) => sql.accounts.upsert({ where: { id: 'c' }, create: { id: 'c', cents: 5 }, update: {} });
  const lambda = world.lambda((_message, tx) => tx.sql('open', database, work));
  await lambda(world.aws.receiveEvent({ queueUrl: world.queueUrl, batchSize: 1 }), lambdaContext(1500));
  await migration;
  await expect.poll(() => relay.sent, { timeout: 10_000 }).toContain('INSERT INTO "public"."accounts"');
  await expect.poll(openTransactions, { timeout: 10_000 }).toEqual([]);
  expect(await query("SELECT id FROM accounts WHERE id = 'c'")).toEqual([]);
});

test("nothing begins after an SQL step that has overtaken a step's unheard commit", async () => {
  const { world, database, work } = await createLedger('pg');
  const [landed, credited] = [deferred(), deferred()];
  world.fault(
    'TransactWriteItems',
    (_input, next) => next().then(() => cancelled('None', 'ConditionalCheckFailed')),
    1,
  );
  const ordersAtPayment = [];
  let tries = 0;
  const takeFee = async (tx) => {
    await tx.get({ TableName: 'accounts', Key: { id: 'a' } });
    if (tries++ === 0) return;
    landed.resolve();
    await credited.promise;
  };
  const lambda = world.lambda(async ({ body }, tx) => {
    const order = [];
    const creditAndPay = async () => {
      await tx.sql('credit', database, (sql, tx) => landed.promise.then(() => work(body)(sql, tx)));
      order.push('credit');
      const pay = () => ordersAtPayment.push([...order]) && credited.resolve();
      await tx.call('pay', pay, { ifUnknown: 'repeat' }).finally(credited.resolve);
    };
    await Promise.all([creditAndPay(), tx.step('fee', takeFee).then(() => order.push('fee'))]);
  });
  await world.send({ id: 'p1' });
  expect((await world.poll(lambda)).failed).toEqual([]);
  expect(ordersAtPayment).toEqual([['fee', 'credit']]);
});
