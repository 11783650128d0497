import { Publications } from '../outbox/publications.js';
import type { StoreSettings } from '../outbox/settings.js';
import { type CommittedItem, committedItem, type Identity } from '../store/items.js';
import { OnceError } from '../support/errors.js';
import type { Deadline } from '../support/time.js';
import { assemble } from './assemble.js';
import { Committer, contentionPause } from './committer.js';
import { Draft } from './draft.js';
import { ReadTurns } from './read-turns.js';
import type { Transaction } from './types.js';

/** What the transactions of one batch share. */
export interface Workspace {
  readonly settings: StoreSettings;
  readonly stop: Deadline;
  readonly committer: Committer;
  readonly turns: ReadTurns;
}

export interface Transacted {
  readonly status: 'committed' | 'duplicate';
  /** As stored: a duplicate's is the first commit's. */
  readonly stored: CommittedItem;
}

const MAX_RUNS = 20;
const FIRST_PATIENCE_MS = 100;

export function openWorkspace(settings: StoreSettings, stop: Deadline, pack = false): Workspace {
  return { settings, stop, committer: new Committer(settings.store, stop, pack), turns: new ReadTurns() };
}

/** Runs `stage` and commits what it staged with the dedup record. It runs again if what it read has changed. */
export async function transact(
  { settings, stop, committer, turns }: Workspace,
  identity: Identity,
  stage: (tx: Transaction) => unknown,
): Promise<Transacted> {
  const { store } = settings;
  // One id over all runs: an earlier run's request, thought lost, may be the one that lands.
  const writeId = crypto.randomUUID();
  for (let run = 1; run <= MAX_RUNS; run++) {
    // A handler that lost its turn for being slow gets a longer one.
    const patienceMs = Math.min(FIRST_PATIENCE_MS * 4 ** (run - 1), 10_000);
    const publications = new Publications(settings, identity.pk);
    const draft = new Draft({ dynamodb: store.dynamodb, publications, turns, patienceMs });
    try {
      await stop.race(Promise.resolve(stage(draft.tx)));
      draft.close();
      draft.assertComplete();
      const outbox = await stop.race(publications.finish());
      const commit = await stop.race(assemble(store, draft, committedItem(identity, outbox, writeId)));
      const stored = await committer.commit(commit);
      if (stored !== 'stale') return { status: stored.writeId === writeId ? 'committed' : 'duplicate', stored };
    } finally {
      draft.release();
    }
    await stop.race(contentionPause(Math.min(run, 4)));
  }
  throw new OnceError('Contended', `What tx.get read had changed before each of ${MAX_RUNS} commits.`);
}
