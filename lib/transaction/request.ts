import type { TransactWriteItem } from '@aws-sdk/client-dynamodb';
import type { Item } from '../store/items.js';
import type { Store } from '../store/store.js';
import { OnceError, toError } from '../support/errors.js';
import { groupBy } from '../support/lists.js';
import { type Action, sumOf } from './actions.js';
import type { Commit } from './assemble.js';
import { cancellationReasons, isOutcomeUnknown, type Reply, replyToAll, replyToOne } from './reply.js';
import { CommitCommand, Throttled } from './throttling.js';

/**
 * Sends these messages as one transaction, and resolves to what that means for each. The SDK makes a token for
 * each call and keeps it over its own retries.
 */
export async function requestCommit(store: Store, commits: readonly Commit[]): Promise<Reply[]> {
  const byItem = groupBy(
    commits.flatMap(({ actions }) => actions),
    ({ item }) => item,
  ) as [Action, ...Action[]][];
  const TransactItems = byItem.map((actions): TransactWriteItem => {
    const { kind, input } = actions.length > 1 ? sumOf(actions) : actions[0];
    return { [kind]: input };
  });
  try {
    await store.dynamodb.send(new CommitCommand({ TransactItems }));
    return commits.map(() => ({ kind: 'committed' }));
  } catch (thrown) {
    const error = toError(thrown);
    if (error instanceof Throttled) return commits.map(() => ({ kind: 'throttled', error }));
    const reasons = cancellationReasons(error);
    if (reasons) {
      const reported = new Map(
        byItem.map((actions, at) => [actions[0].item, { ...reasons[at], shared: actions.length > 1 }]),
      );
      return commits.map(({ actions }) =>
        replyToOne(
          actions,
          actions.flatMap(({ item }) => reported.get(item) ?? []),
        ),
      );
    }
    return isOutcomeUnknown(error)
      ? findOut(store, commits, error)
      : commits.map(() => replyToAll(error, commits.length === 1));
  }
}

/** A record proves the commit. Its absence proves nothing: the request may still be on its way. */
async function findOut(store: Store, commits: readonly Commit[], cause: Error): Promise<Reply[]> {
  const found = await store.readMany(commits.map(({ dedup }) => dedup.pk)).catch(() => new Map<string, Item>());
  const error = new OnceError('CommitUnknown', `The commit got no clear answer, but ${cause.name}.`, {
    cause,
    detail: cause.message,
  });
  return commits.map(({ dedup }) => {
    const stored = found.get(dedup.pk);
    return stored ? { kind: 'recorded', stored } : { kind: 'unknown', error };
  });
}
