import type { Violation } from '../checkers.js';

/** A fault that one checker must notice. `find` must stand exactly once in the file, and `$&` in `put` repeats it. */
export interface Patch {
  readonly fault: string;
  readonly checker: Violation['checker'];
  readonly file: string;
  readonly find: string;
  readonly put: string;
}

export const PATCHES: readonly Patch[] = [
  {
    fault: 'Acknowledging before the commit',
    checker: 'acknowledgement',
    file: 'lib/transaction/committer.ts',
    find: 'resolve, reject }).catch(reject);',
    put: '$& resolve(commit.dedup);',
  },
  {
    fault: 'The dedup record in a call of its own',
    checker: 'once',
    file: 'lib/transaction/request.ts',
    find: 'await send(store, byItem);',
    put: 'await send(store, [byItem[0]]); delete byItem[0][0].input.ConditionExpression; $&',
  },
  {
    fault: 'A conflict taken for a duplicate',
    checker: 'acknowledgement',
    file: 'lib/transaction/committer.ts',
    find: "case 'contended':",
    put: "$& return work.resolve({ ...work.dedup, writeId: 'rival', outbox: [] });",
  },
  {
    fault: 'Acknowledging after a failed DLQ send',
    checker: 'acknowledgement',
    file: 'lib/consumer/process.ts',
    find: 'sending.then(() => undefined, toError)',
    put: 'sending.catch(() => {})',
  },
  {
    fault: "A fresh id on the sweeper's resend",
    checker: 'outgoing',
    file: 'lib/outbox/sweeper.ts',
    find: 'this.#send(claimed)',
    put: `this.#send(claimed.map((item) => ({
      ...item, outbox: item.outbox.map((message) => ({ ...message, id: crypto.randomUUID() })) })))`,
  },
  {
    fault: 'A failed check taken for a rollback',
    checker: 'outgoing',
    file: 'lib/producer/check-back.ts',
    find: 'if (answer.error) {',
    put: "$& answer.decision = 'rollback';",
  },
  {
    fault: 'A FIFO group not held back behind a retry',
    checker: 'order',
    file: 'lib/consumer/batch.ts',
    find: 'seconds = outcome.delaySeconds;',
    put: ';',
  },
  {
    fault: 'A FIFO message acknowledged after a failed send',
    checker: 'order',
    file: 'lib/consumer/process.ts',
    find: 'const error = fifo && (await sending);',
    put: 'const error = fifo && (await sending) && undefined;',
  },
  {
    fault: '`tx.get` without its guard',
    checker: 'once',
    file: 'lib/transaction/assemble.ts',
    find: 'guarded(writes.get(item) ?? read.write ?? read.check, read)',
    put: 'writes.get(item) ?? read.write ?? read.check',
  },
  {
    fault: 'A sent record left without an expiry',
    checker: 'settling',
    file: 'lib/store/outbox.ts',
    find: '#expiresAt = :expiresAt REMOVE',
    put: '#sentAt = :expiresAt REMOVE',
  },
  {
    fault: 'Failures in an outage count',
    checker: 'patience',
    file: 'lib/consumer/outcome.ts',
    find: 'if (inOutage || ',
    put: 'if (',
  },
  {
    fault: "DynamoDB's failures count",
    checker: 'patience',
    file: 'lib/consumer/outcome.ts',
    find: ' && !isServiceFailure(result.error)',
    put: '',
  },
  {
    fault: '`RetryLater` counts',
    checker: 'patience',
    file: 'lib/consumer/outcome.ts',
    find: ' && !(error instanceof RetryLater)',
    put: '',
  },
  {
    fault: 'A crash counts against the whole batch',
    checker: 'patience',
    file: 'lib/consumer/history.ts',
    find: 'Number(item?.running ?? false)',
    put: '$& + lost',
  },
  {
    fault: 'The last receive left to the redrive policy',
    checker: 'patience',
    file: 'lib/consumer/outcome.ts',
    find: 'if (history.receiveCount >= queue.maxReceiveCount)',
    put: 'if (false)',
  },
  {
    fault: "The queue's retention ignored",
    checker: 'once',
    file: 'lib/consumer/queue-limits.ts',
    find: 'Number(Attributes.MessageRetentionPeriod) || Infinity',
    put: 'Infinity',
  },
  {
    fault: '`maxWait` ignored',
    checker: 'riddance',
    file: 'lib/consumer/outcome.ts',
    find: 'if (hasWaitedTooLong(',
    put: 'if (false && hasWaitedTooLong(',
  },
  {
    fault: 'A suspect never runs alone',
    checker: 'riddance',
    file: 'lib/consumer/arrivals.ts',
    find: 'alone: suspicion !== undefined',
    put: 'alone: false',
  },
  {
    fault: 'One failing message taken for an outage',
    checker: 'riddance',
    file: 'lib/store/health.ts',
    find: 'OUTAGE_FAILURES = 5;',
    put: 'OUTAGE_FAILURES = 1;',
  },
  {
    fault: "A producer's failed send joins no backlog",
    checker: 'producerOrder',
    file: 'lib/outbox/send-in-order.ts',
    find: '[...backlogs].map(',
    put: '[].map(',
  },
  {
    fault: 'A send goes ahead of a backlog that it could not clear',
    checker: 'producerOrder',
    file: 'lib/outbox/dispatch.ts',
    find: 'if (error) for (const { id } of group)',
    put: 'if (false) for (const { id } of group)',
  },
];
