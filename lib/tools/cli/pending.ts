import type { Outbox } from '../../outbox/dispatch.js';
import { type Decision, decideHalf, findHalf, isHalfOf } from '../operations/half.js';
import { retryAll, retryItem } from '../operations/outbox.js';
import { openOutbox, type Pending, pendingPages } from '../operations/pending.js';
import { counted, printable } from '../operations/text.js';
import { type AwsOptions, clientConfigOf, readStacks } from './aws.js';
import { explain } from './remedies.js';
import { confirm, fail, jsonLine, note, print, progress, shortTime, table } from './terminal.js';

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

const onUnreadable = (error: Error): void => fail(error.message);

/** Scripts read these names. `tries` counts the sweeps of an unsent item, or the checks of a half message. */
function toJsonLine(pending: Pending): string {
  const { table, pk, owner, createdAt, state, messages } = pending;
  const ofKind =
    pending.state === 'unsent'
      ? { tries: pending.sweeps, lastError: pending.lastError }
      : { id: pending.id, tries: pending.checks };
  return jsonLine({ table, record: pk, owner, createdAt, state, ...ofKind, messages });
}

/** JSON goes out page by page. A table waits for all its rows, which hold no bodies. */
async function listPending<T extends Pending>(
  options: PendingOptions,
  wanted: (pending: Pending) => pending is T,
  columns: Readonly<Record<string, (pending: T) => string>>,
): Promise<void> {
  const rows: string[][] = [];
  for await (const page of pendingPages(await openOutboxes(options), onUnreadable)) {
    const found = page.filter(wanted);
    if (options.json) await print(found.map(toJsonLine));
    else rows.push(...found.map((pending) => Object.values(columns).map((cell) => cell(pending))));
  }
  if (rows.length > 0) await print(table(Object.keys(columns), rows.sort()));
  else if (!options.json) note('There are none.');
}

const since = ({ createdAt }: Pending): string => shortTime(createdAt);
const destinations = ({ messages }: Pending): string => [...new Set(messages.map((m) => m.destination))].join(', ');

export function listOutbox(options: PendingOptions): Promise<void> {
  return listPending(options, (pending) => pending.state === 'unsent', {
    SINCE: since,
    RECORD: ({ pk }) => pk,
    UNSENT: ({ messages }) => String(messages.length),
    TO: destinations,
    SWEEPS: ({ sweeps }) => String(sweeps),
    'LAST ERROR': ({ lastError }) => lastError ?? '-',
  });
}

export function listHalf(options: PendingOptions): Promise<void> {
  return listPending(options, isHalfOf(options.producer), {
    SINCE: since,
    PRODUCER: ({ owner }) => owner,
    ID: ({ id }) => id,
    STATE: ({ state }) => state,
    CHECKS: ({ checks }) => String(checks),
    TO: destinations,
  });
}

export async function retryOutbox(pks: readonly string[], options: PendingOptions): Promise<void> {
  if (pks.length > 0 === Boolean(options.all)) throw new Error('Name records from `outbox list`, or pass --all.');
  const outboxes = await openOutboxes(options);
  const sentText = (sent: number): string => `Sent the messages of ${counted(sent, 'record')}`;
  const listener = { onUnreadable, onFailure, onProgress: (sent: number) => progress(sentText(sent)) };
  await print([`${sentText(await (options.all ? retryAll(outboxes, listener) : retryNamed(outboxes, pks)))}.`]);
}

function onFailure(pk: string, error: unknown): void {
  fail(`${pk}: ${explain(error)}`);
}

async function retryNamed(outboxes: readonly Outbox[], pks: readonly string[]): Promise<number> {
  let sent = 0;
  for (const pk of pks) {
    try {
      if (await retryItem(outboxes, pk)) sent++;
      else fail(`${pk} has no unsent messages.`);
    } catch (error) {
      onFailure(pk, error);
    }
  }
  return sent;
}

export async function decide(id: string, decision: Decision, options: PendingOptions): Promise<void> {
  const { outbox, half } = await findHalf(
    await openOutboxes(options),
    { id, producer: options.producer },
    onUnreadable,
  );
  const effect = decision === 'commit' ? `Send ${id} to ${destinations(half)}` : `Withdraw ${id}`;
  if (!options.yes) await confirm(`${effect}? It is ${half.state}, by ${half.owner}, since ${since(half)}.`);
  await print([printable(await decideHalf(outbox, half.pk, decision))]);
}
