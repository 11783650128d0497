import { dispatch, type Outbox } from '../../outbox/dispatch.js';
import type { DueItem } from '../../store/due.js';
import { explain } from '../operations/explain.js';
import { describePending, type Pending, pendingPages } from '../operations/pending.js';
import { decideRecord, openOutbox, retryRecord } from '../operations/repairs.js';
import { type AwsOptions, clientConfigOf, readStacks } from './aws.js';
import { confirm, counted, fail, jsonLine, note, print, printable, progress, shortTime, table } from './terminal.js';

interface PendingOptions extends AwsOptions {
  readonly producer?: string;
  readonly json?: boolean;
  readonly all?: boolean;
  readonly yes?: boolean;
}

async function openOutboxes(options: PendingOptions): Promise<Outbox[]> {
  const tableNames = options.table ? [options.table] : (await readStacks(options, '--table')).tableNames;
  return tableNames.map((name) => openOutbox(clientConfigOf(options), name));
}

async function* pages(options: PendingOptions): AsyncGenerator<{ outbox: Outbox; records: DueItem[] }> {
  for (const outbox of await openOutboxes(options)) {
    for await (const records of pendingPages(outbox.store, (error) => fail(error.message))) yield { outbox, records };
  }
}

const isUnsent = ({ state }: Pending): boolean => state === 'unsent';

function isHalfOf({ producer }: PendingOptions): (pending: Pending) => boolean {
  return (pending) => !isUnsent(pending) && (producer === undefined || pending.owner === producer);
}

/** JSON goes out page by page. A table waits for all its rows, which hold no bodies. */
async function listPending(
  options: PendingOptions,
  wanted: (pending: Pending) => boolean,
  columns: Readonly<Record<string, (pending: Pending) => string>>,
): Promise<void> {
  const rows: string[][] = [];
  for await (const { outbox, records } of pages(options)) {
    const found = records.map((record) => describePending(outbox.store, record)).filter(wanted);
    if (options.json) await print(found.map(jsonLine));
    else rows.push(...found.map((pending) => Object.values(columns).map((cell) => cell(pending))));
  }
  if (rows.length > 0) await print(table(Object.keys(columns), rows.sort()));
  else if (!options.json) note('There are none.');
}

const since = ({ createdAt }: Pending): string => shortTime(createdAt);
const destinations = ({ messages }: Pending): string => [...new Set(messages.map((m) => m.destination))].join(', ');

export function listOutbox(options: PendingOptions): Promise<void> {
  return listPending(options, isUnsent, {
    SINCE: since,
    RECORD: ({ record }) => record,
    UNSENT: ({ messages }) => String(messages.length),
    TO: destinations,
    SWEEPS: ({ tries }) => String(tries),
    'LAST ERROR': ({ lastError }) => lastError ?? '-',
  });
}

export function listHalf(options: PendingOptions): Promise<void> {
  return listPending(options, isHalfOf(options), {
    SINCE: since,
    PRODUCER: ({ owner }) => owner,
    ID: ({ id }) => id ?? '',
    STATE: ({ state }) => state,
    CHECKS: ({ tries }) => String(tries),
    TO: destinations,
  });
}

export async function retryOutbox(pks: readonly string[], options: PendingOptions): Promise<void> {
  if (pks.length > 0 === Boolean(options.all)) throw new Error('Name records from `outbox list`, or pass --all.');
  const sent = await (options.all ? retryAll(options) : retryNamed(pks, options));
  await print([`Sent the messages of ${counted(sent, 'record')}.`]);
}

async function retryAll(options: PendingOptions): Promise<number> {
  let sent = 0;
  for await (const { outbox, records } of pages(options)) {
    const unsent = records.filter((record) => record.kind === 'outbox').sort((a, b) => a.createdAt - b.createdAt);
    const failures = await dispatch(outbox, unsent);
    for (const [pk, error] of failures) fail(`${pk}: ${explain(error)}`);
    sent += unsent.length - failures.size;
    progress(`Sent the messages of ${counted(sent, 'record')}`);
  }
  return sent;
}

async function retryNamed(pks: readonly string[], options: PendingOptions): Promise<number> {
  const outboxes = await openOutboxes(options);
  let sent = 0;
  for (const pk of pks) {
    try {
      const results = await Promise.all(outboxes.map((outbox) => retryRecord(outbox, pk)));
      if (results.includes(true)) sent++;
      else fail(`${pk} has no unsent messages.`);
    } catch (error) {
      fail(`${pk}: ${explain(error)}`);
    }
  }
  return sent;
}

export async function decideHalf(id: string, decision: 'commit' | 'rollback', options: PendingOptions): Promise<void> {
  const found: { outbox: Outbox; half: Pending }[] = [];
  for await (const { outbox, records } of pages(options)) {
    const halves = records.map((record) => describePending(outbox.store, record)).filter(isHalfOf(options));
    found.push(...halves.filter((half) => half.id === id).map((half) => ({ outbox, half })));
  }
  const [first] = found;
  if (!first) throw new Error(`No half message ${id} waits for a decision. See \`half list\`.`);
  if (found.length > 1) {
    const owners = found.map(({ half }) => `${half.owner} in ${half.table}`).join(', ');
    throw new Error(`Several half messages have that id (${owners}). Choose with --producer or --table.`);
  }
  const { outbox, half } = first;
  const effect = decision === 'commit' ? `Send ${id} to ${destinations(half)}` : `Withdraw ${id}`;
  if (!options.yes) await confirm(`${effect}? It is ${half.state}, by ${half.owner}, since ${since(half)}.`);
  await print([printable(await decideRecord(outbox, half.record, decision))]);
}
