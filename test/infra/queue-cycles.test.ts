import { Stack } from 'aws-cdk-lib';
import { Rule } from 'aws-cdk-lib/aws-events';
import { SqsQueue } from 'aws-cdk-lib/aws-events-targets';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { SqsDestination } from 'aws-cdk-lib/aws-s3-notifications';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { SqsSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import { describe, expect, it } from 'vitest';
import { env, setUp } from './support.js';

describe.each([
  ['topic', (scope, queue) => new Topic(scope, 'Source').addSubscription(new SqsSubscription(queue))],
  [
    'rule',
    (scope, queue) => new Rule(scope, 'Source', { eventPattern: { source: ['shop'] }, targets: [new SqsQueue(queue)] }),
  ],
  ['bucket', (scope, queue) => new Bucket(scope, 'Source').addObjectCreatedNotification(new SqsDestination(queue))],
])('a %s that feeds a consumer', (_, feed) => {
  const synth = (sourceIn, queuesIn) => {
    const { app, stack: state, consumer } = setUp();
    const stacks = { state, service: new Stack(app, 'Service', { env }) };
    feed(stacks[sourceIn], consumer({ queueScope: stacks[queuesIn] }, stacks.service).queue);
    return app.synth().stacks;
  };

  it('is refused in the service stack when the queue is not there, with both ways out', () => {
    expect(() => synth('service', 'state')).toThrow(
      /Service\/Source sends to a queue in Main.*Create it in Main, or .* leaving out queueScope/,
    );
  });

  it('works either way out', () => {
    expect(synth('state', 'state')).toHaveLength(2);
    expect(synth('service', undefined)).toHaveLength(2);
  });
});
