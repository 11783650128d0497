const { App, Stack } = require('aws-cdk-lib');
const { AttributeType, Table } = require('aws-cdk-lib/aws-dynamodb');
const { MessageStore, TransactionalConsumer } = require('sqs-once/cdk');

const stack = new Stack(new App(), 'Votes');

new TransactionalConsumer(stack, 'Votes', {
  consumerName: 'votes',
  entry: 'handler.js',
  store: new MessageStore(stack, 'Store'),
  tables: { TALLY_TABLE: new Table(stack, 'Tally', { partitionKey: { name: 'id', type: AttributeType.STRING } }) },
});

module.exports = { stack };
