const { Template } = require('aws-cdk-lib/assertions');
const { crashTest } = require('sqs-once/testing');
const { stack } = require('./app.js');
const { handler } = require('./handler.js');

test('the stack', () => {
  Template.fromStack(stack).resourceCountIs('AWS::SQS::Queue', 2);
});

test('the handler', async () => {
  const system = { consumers: { votes: { handler } }, tables: { TALLY_TABLE: { id: 'S' } } };
  const { crashPoints } = await crashTest(system, (app) => app.send('votes', { voteId: 'v-1', choice: 'tea' }));
  expect(crashPoints).toHaveLength(4);
});
