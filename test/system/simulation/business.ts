import { PermanentError, RetryLater, type Transaction } from 'sqs-once';
import { LEDGER, MARKS } from './resources.js';
import { bodyOf, type Job, payerOf } from './scenario.js';
import { MINUTE_MS, sleep } from './virtual-time.js';
import type { World } from './world.js';

export class DependencyError extends Error {}

/** The user's code, for consumers and producers alike. It fails last, when all that it staged must be thrown away. */
export async function stage(world: World, job: Job, tx: Transaction, run = world.nextSerial()): Promise<void> {
  await stageWork(job, tx);
  tx.update({
    TableName: MARKS,
    Key: { id: job.id },
    UpdateExpression: 'ADD times :one SET run = :run',
    ExpressionAttributeValues: { ':one': 1, ':run': run },
  });
  if (job.needs) tx.check({ TableName: MARKS, Key: { id: job.needs }, ConditionExpression: 'attribute_exists(id)' });
  for (const message of job.publishes) tx.publish(message.queue as string, bodyOf(message, run), groupOf(message));

  if (job.flaw === 'wrong-operand') tx.add({ TableName: LEDGER, Key: { id: 'a' }, Add: { holder: 1 } });
  if (job.flaw === 'empty-key') tx.delete({ TableName: LEDGER, Key: { id: '' } });
  if (world.strikes('slow handler')) await sleep(world.random.between(1, world.random.pick([500, 40_000])));
  if (job.flaw === 'poison' || world.strikes('handler throws PermanentError')) throw new PermanentError('Refused');
  if (job.flaw === 'hangs' || world.suffers('long outage: the dependency hangs')) await sleep(MINUTE_MS);
  if (job.flaw === 'postpones' || world.suffers('long outage: the dependency asks for RetryLater')) {
    throw new RetryLater(world.random.pick([60, 600, 1800]));
  }
  if (world.strikes('handler throws RetryLater')) throw new RetryLater(world.random.between(0, 90));
  if (job.flaw === 'throws' || world.suffers('long outage: the dependency fails') || world.strikes('handler throws')) {
    throw new DependencyError('A dependency is down');
  }
}

export function groupOf({ queue, account }: Job): { groupId?: string } {
  return queue?.endsWith('.fifo') ? { groupId: account } : {};
}

async function stageWork(job: Job, tx: Transaction): Promise<void> {
  const { account, amount } = job;
  const at = (id: string): { TableName: string; Key: { id: string } } => ({ TableName: LEDGER, Key: { id } });
  const readAndUpdate = async (id: string, change: number): Promise<void> => {
    const balance = ((await tx.get(at(id)))?.balance ?? 0) + change;
    tx.update({ ...at(id), UpdateExpression: 'SET balance = :new', ExpressionAttributeValues: { ':new': balance } });
  };
  switch (job.work) {
    case 'mark':
      return;
    case 'add':
      return tx.add({ ...at(account), Add: { balance: amount } });
    case 'read-update':
      return readAndUpdate(account, amount);
    case 'read-put': {
      const item = await tx.get(at(account));
      return tx.put({ TableName: LEDGER, Item: { ...item, id: account, balance: (item?.balance ?? 0) + amount } });
    }
    case 'transfer':
      // Two transfers read the same two accounts in opposite orders.
      await readAndUpdate(account, amount);
      return readAndUpdate(payerOf(job), -amount);
    case 'take-stock':
      return tx.update(
        {
          ...at('stock'),
          UpdateExpression: 'SET available = available - :amount',
          ConditionExpression: 'available >= :amount',
          ExpressionAttributeValues: { ':amount': amount },
        },
        { onConditionFailed: 'dead-letter' },
      );
  }
}
