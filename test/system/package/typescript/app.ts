import { App, Stack } from 'aws-cdk-lib';
import { AttributeType, TableV2 } from 'aws-cdk-lib/aws-dynamodb';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { MessageStore, TransactionalConsumer } from 'sqs-once/cdk';

const app = new App();
const state = new Stack(app, 'State');
const service = new Stack(app, 'Votes');

new TransactionalConsumer(service, 'Votes', {
  consumerName: 'votes',
  entry: 'handler.ts',
  store: new MessageStore(state, 'Store'),
  tables: { TALLY_TABLE: new TableV2(state, 'Tally', { partitionKey: { name: 'id', type: AttributeType.STRING } }) },
  destinations: { counted: new Queue(service, 'Counted') },
  // The maps tell the test what each file of the bundle was made from.
  functionProps: { bundling: { sourcemap: true } },
});
