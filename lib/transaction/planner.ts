import { type Action, MAX_ACTIONS, MAX_SUMMED_ATTRIBUTES, MAX_TRANSACTION_BYTES } from './actions.js';

/** A message that is ready to commit. */
export interface Work {
  readonly actions: readonly Pick<Action, 'item' | 'bytes' | 'amounts'>[];
  /** Only work of one cohort shares a transaction. That is how a failed one is halved. */
  readonly cohort: number;
}

interface Planned<T> {
  readonly members: T[];
  readonly cohort: number;
  /** For each item: the attributes that are summed on it, or nothing if the action cannot be shared. */
  readonly items: Map<string, Set<string> | undefined>;
  bytes: number;
}

/**
 * Chooses up to `slots` transactions to start now, each as the list of its messages. No two of them touch one item.
 * Work that is left out waits for a later plan.
 */
export function plan<T extends Work>(waiting: readonly T[], slots: number, pack: boolean): T[][] {
  const transactions: Planned<T>[] = [];
  const holders = new Map<string, Planned<T>>();

  /** Work that shares an item can only join the one transaction that holds it. Other work may start its own. */
  function placeFor(work: T): Planned<T> | undefined {
    const [holder, rival] = new Set(work.actions.flatMap(({ item }) => holders.get(item) ?? []));
    if (holder) return !rival && canJoin(holder, work) ? holder : undefined;
    const roomy = pack ? transactions.find((transaction) => canJoin(transaction, work)) : undefined;
    if (roomy || transactions.length >= slots) return roomy;
    transactions.push({ members: [], cohort: work.cohort, items: new Map(), bytes: 0 });
    return transactions.at(-1);
  }

  for (const work of waiting) {
    const transaction = placeFor(work);
    if (!transaction) continue;
    transaction.members.push(work);
    for (const { item, bytes, amounts } of work.actions) {
      transaction.items.set(item, amounts && new Set([...(transaction.items.get(item) ?? []), ...amounts.keys()]));
      transaction.bytes += bytes;
      holders.set(item, transaction);
    }
  }
  return transactions.map(({ members }) => members);
}

function canJoin({ cohort, items, bytes }: Planned<Work>, work: Work): boolean {
  const shared = work.actions.filter(({ item }) => items.has(item));
  const summable = shared.every(({ item, amounts }) => {
    const summed = items.get(item);
    return summed && amounts && summed.size + amounts.size <= MAX_SUMMED_ATTRIBUTES;
  });
  return (
    cohort === work.cohort &&
    summable &&
    items.size + work.actions.length - shared.length <= MAX_ACTIONS &&
    work.actions.reduce((total, action) => total + action.bytes, bytes) <= MAX_TRANSACTION_BYTES
  );
}
