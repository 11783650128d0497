import type { Destinations } from '../outbox/destinations.js';
import { type CommittedItem, committedItem, type Identity } from '../store/items.js';
import type { Store } from '../store/store.js';
import { OnceError } from '../support/errors.js';
import type { Deadline } from '../support/time.js';
import { assemble } from './assemble.js';
import { Committer, contentionPause } from './committer.js';
import { Draft } from './draft.js';
import { ReadTurns } from './read-turns.js';
import type { Transaction } from './types.js';

/** What the transactions of one batch share. */
export interface Workspace {
  readonly store: Store;
  readonly destinations: Destinations;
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

export function openWorkspace(store: Store, destinations: Destinations, stop: Deadline, pack = false): Workspace {
  return { store, destinations, stop, committer: new Committer(store, stop, pack), turns: new ReadTurns() };
}

/** Runs `stage` and commits what it staged with the dedup record. It runs again if what it read has changed. */
export async function transact(
  { store, destinations, stop, committer, turns }: Workspace,
  identity: Identity,
  stage: (tx: Transaction) => unknown,
): Promise<Transacted> {
  // One id over all runs: an earlier run's request, thought lost, may be the one that lands.
  const writeId = crypto.randomUUID();
  for (let run = 1; run <= MAX_RUNS; run++) {
    // A handler that lost its turn for being slow gets a longer one.
    const patienceMs = Math.min(FIRST_PATIENCE_MS * 4 ** (run - 1), 10_000);
    const draft = new Draft({ pk: identity.pk, dynamodb: store.dynamodb, destinations, turns, patienceMs });
    try {
      await stop.race(Promise.resolve(stage(draft.tx)));
      draft.close();
      draft.assertComplete();
      const commit = await stop.race(assemble(store, draft, committedItem(identity, draft.outbox, writeId)));
      const stored = await committer.commit(commit);
      if (stored !== 'stale') return { status: stored.writeId === writeId ? 'committed' : 'duplicate', stored };
    } finally {
      draft.release();
    }
    await stop.race(contentionPause(Math.min(run, 4)));
  }
  throw new OnceError('Contended', `What tx.get read had changed before each of ${MAX_RUNS} commits.`);
}
