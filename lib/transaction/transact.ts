import { Publications } from '../outbox/publications.js';
import type { StoreSettings } from '../outbox/settings.js';
import { type CommittedItem, committedItem, type Identity } from '../store/items.js';
import { OnceError } from '../support/errors.js';
import type { Deadline } from '../support/time.js';
import type { Action } from './actions.js';
import { assemble } from './assemble.js';
import { Committer, contentionPause, type Progress } from './committer.js';
import { Draft } from './draft.js';
import { announceLateStaging, type Dimensions, LateMessages } from './late-staging.js';
import { Reads } from './reads.js';
import { Turns } from './turns.js';
import type { Transaction } from './types.js';

/** What the transactions of one batch share. */
export interface Workspace {
  readonly settings: StoreSettings;
  readonly stop: Deadline;
  readonly committer: Committer;
  readonly turns: Turns;
  readonly late: LateMessages;
  /** By `pk`, the messages whose handlers staged work when it was too late to hold the commit back. */
  readonly lateStaging: Map<string, OnceError>;
  /** From now on late staging is logged and counted. So is what `lateStaging` holds, with `reportLate`. */
  close(options?: { readonly reportLate?: boolean }): void;
}

export interface Transacted {
  readonly status: 'committed' | 'duplicate';
  /** As stored: a duplicate's is the first commit's. */
  readonly stored: CommittedItem;
}

/** What lasts over all the runs of one handler. */
interface Job {
  readonly identity: Identity;
  readonly stage: (tx: Transaction) => unknown;
  /** One id for all runs: an earlier run's request, thought lost, may be the one that lands. */
  readonly writeId: string;
  readonly progress: Progress;
}

const MAX_RUNS = 20;

export function openWorkspace(
  settings: StoreSettings,
  stop: Deadline,
  pack = false,
  dimensions: Dimensions = { Store: settings.store.tableName },
): Workspace {
  const committer = new Committer(settings.store, stop, pack);
  const late = new LateMessages(settings.logger, dimensions);
  return {
    settings,
    stop,
    committer,
    turns: new Turns(stop),
    late,
    lateStaging: late.errors,
    close({ reportLate = false } = {}) {
      committer.close();
      late.close(reportLate);
    },
  };
}

/** Runs `stage` and commits what it staged with the dedup record. It runs again if what it read has changed. */
export async function transact(workspace: Workspace, identity: Identity, stage: Job['stage']): Promise<Transacted> {
  const progress: Progress = { throttles: 0, unknowns: 0, mayHaveCommitted: false };
  const job: Job = { identity, stage, writeId: crypto.randomUUID(), progress };
  try {
    for (let staleRuns = 0; ; ) {
      if (progress.lateError) throw progress.lateError;
      const stored = await runOnce(workspace, job);
      // Only a neighbour's commit interrupts a run, so the batch is getting on and there is nothing to count.
      if (stored === 'interrupted') continue;
      if (stored !== 'stale') return { status: stored.writeId === job.writeId ? 'committed' : 'duplicate', stored };
      if (++staleRuns === MAX_RUNS) break;
      await workspace.stop.race(contentionPause(Math.min(staleRuns, 4)));
    }
    throw new OnceError('Contended', `What tx.get or tx.lock read had changed before each of ${MAX_RUNS} commits.`);
  } catch (error) {
    if (!progress.lateError || progress.mayHaveCommitted) throw error;
    workspace.late.withdraw(identity.pk, progress.lateError);
    throw progress.lateError;
  }
}

async function runOnce(
  { settings, stop, committer, turns, late }: Workspace,
  { identity, stage, writeId, progress }: Job,
): Promise<CommittedItem | 'stale' | 'interrupted'> {
  const reads = new Reads(settings.store, turns);
  const publications = new Publications(settings, identity.pk);
  const draft = new Draft(reads, publications, (error) => {
    if (!progress.lateError) late.add(identity.pk, error);
    progress.lateError ??= error;
    announceLateStaging(error);
  });
  let committed: readonly Action[] | undefined;
  try {
    await stop.race(Promise.resolve(stage(draft.tx)));
    if (reads.interrupted) return 'interrupted';
    draft.close();
    if (progress.lateError) throw progress.lateError;

    const record = committedItem(identity, await stop.race(publications.finish()), writeId);
    const { dedup, actions } = await stop.race(assemble(settings.store, draft.writes, reads.finished, record));
    await stop.race(reads.turnToWrite(actions.slice(1)));
    const stored = await committer.commit({ dedup, actions, secondLook: reads.secondLook(actions) }, progress);
    // A record that was read back may be that of an earlier run, whose writes were not these.
    if (stored === dedup) committed = actions;
    return stored;
  } catch (error) {
    if (reads.interrupted && !stop.passed) return 'interrupted';
    if (!reads.isWaiting || !stop.passed) throw error;
    throw new OnceError('Contended', "Time ran out while another message's handler held an item that this one needs.");
  } finally {
    draft.abandon();
    reads.end(progress.mayHaveCommitted, committed);
  }
}
