import { App, Stack } from 'aws-cdk-lib';
import { AttributeType, TableV2 } from 'aws-cdk-lib/aws-dynamodb';
import { MessageStore, TransactionalConsumer } from 'sqs-once/cdk';

const stack = new Stack(new App(), 'Bank');

const balances = new TableV2(stack, 'Balances', {
  tableName: 'balances',
  partitionKey: { name: 'account', type: AttributeType.STRING },
});

new TransactionalConsumer(stack, 'Payments', {
  consumerName: 'payments',
  entry: 'handler.ts',
  store: new MessageStore(stack, 'Store'),
  tables: { BALANCES_TABLE: balances },
});
