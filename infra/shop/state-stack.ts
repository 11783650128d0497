import { Stack, type StackProps } from 'aws-cdk-lib';
import { AttributeType, BillingMode, Table } from 'aws-cdk-lib/aws-dynamodb';
import type { Construct } from 'constructs';
import { MessageStore } from 'sqs-once/cdk';

/** What must outlive a bad deployment: the message store, the business tables and the consumers' queues. */
export class StateStack extends Stack {
  readonly store: MessageStore;
  readonly checkouts: Table;
  readonly stock: Table;
  readonly orders: Table;
  readonly accounts: Table;
  readonly receipts: Table;
  readonly reminders: Table;
  readonly payouts: Table;

  constructor(scope: Construct, id: string, props?: StackProps) {
    super(scope, id, props);
    this.store = new MessageStore(this, 'Store');
    this.checkouts = this.createTable('Checkouts');
    this.stock = this.createTable('Stock');
    this.orders = this.createTable('Orders');
    this.accounts = this.createTable('Accounts');
    this.receipts = this.createTable('Receipts');
    this.reminders = this.createTable('Reminders');
    this.payouts = this.createTable('Payouts');
  }

  private createTable(id: string): Table {
    return new Table(this, id, {
      partitionKey: { name: 'id', type: AttributeType.STRING },
      billingMode: BillingMode.PAY_PER_REQUEST,
      pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    });
  }
}
