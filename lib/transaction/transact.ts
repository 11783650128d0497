import { Publications } from '../outbox/publications.js';
import type { StoreSettings } from '../outbox/settings.js';
import { type CommittedItem, committedItem, type Identity } from '../store/items.js';
import { OnceError } from '../support/errors.js';
import type { Deadline } from '../support/time.js';
import { assemble } from './assemble.js';
import { Committer, contentionPause, type Progress } from './committer.js';
import { Draft } from './draft.js';
import { announceLateStaging, type Dimensions, LateMessages } from './late-staging.js';
import { ReadTurns } from './read-turns.js';
import type { Transaction } from './types.js';

/** What the transactions of one batch share. */
export interface Workspace {
  readonly settings: StoreSettings;
  readonly stop: Deadline;
  readonly committer: Committer;
  readonly turns: ReadTurns;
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

const MAX_RUNS = 20;
const FIRST_PATIENCE_MS = 100;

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
    turns: new ReadTurns(),
    late,
    lateStaging: late.errors,
    close({ reportLate = false } = {}) {
      committer.close();
      late.close(reportLate);
    },
  };
}

/** Runs `stage` and commits what it staged with the dedup record. It runs again if what it read has changed. */
export async function transact(
  { settings, stop, committer, turns, late }: Workspace,
  identity: Identity,
  stage: (tx: Transaction) => unknown,
): Promise<Transacted> {
  const { store } = settings;
  // One id over all runs: an earlier run's request, thought lost, may be the one that lands.
  const writeId = crypto.randomUUID();
  const progress: Progress = { throttles: 0, unknowns: 0, mayHaveCommitted: false };
  const onLate = (error: OnceError): void => {
    if (!progress.lateError) late.add(identity.pk, error);
    progress.lateError ??= error;
    announceLateStaging(error);
  };
  try {
    for (let run = 1; run <= MAX_RUNS; run++) {
      // A handler that lost its turn for being slow gets a longer one.
      const patienceMs = Math.min(FIRST_PATIENCE_MS * 4 ** (run - 1), 10_000);
      const publications = new Publications(settings, identity.pk);
      const draft = new Draft({ dynamodb: store.dynamodb, publications, turns, patienceMs, onLate });
      try {
        if (progress.lateError) throw progress.lateError;
        await stop.race(Promise.resolve(stage(draft.tx)));
        draft.close();
        const outbox = await stop.race(publications.finish());
        const commit = await stop.race(assemble(store, draft, committedItem(identity, outbox, writeId)));
        const stored = await committer.commit(commit, progress);
        if (stored !== 'stale') return { status: stored.writeId === writeId ? 'committed' : 'duplicate', stored };
      } finally {
        draft.release();
      }
      await stop.race(contentionPause(Math.min(run, 4)));
    }
    throw new OnceError('Contended', `What tx.get read had changed before each of ${MAX_RUNS} commits.`);
  } catch (error) {
    if (!progress.lateError || progress.mayHaveCommitted) throw error;
    late.withdraw(identity.pk, progress.lateError);
    throw progress.lateError;
  }
}
