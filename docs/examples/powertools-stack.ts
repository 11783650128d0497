import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { MessageStore, TransactionalConsumer } from 'sqs-once/cdk';

interface Existing {
  readonly payments: IQueue;
  readonly receipts: IQueue;
  readonly accounts: ITable;
  readonly idempotency: ITable;
}

export function consumePayments(stack: Construct, { payments, receipts, accounts, idempotency }: Existing): void {
  new TransactionalConsumer(stack, 'PaymentsConsumer', {
    consumerName: 'payments',
    entry: 'docs/examples/powertools-switch.ts',
    store: new MessageStore(stack, 'Store'),
    queue: payments,
    tables: { ACCOUNTS_TABLE: accounts, IDEMPOTENCY_TABLE: idempotency },
    destinations: { receipts },
  });
}
