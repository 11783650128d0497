import { EventBridge } from '@aws-sdk/client-eventbridge';
import { NotFoundException, SNS } from '@aws-sdk/client-sns';
import { describe, expect, test } from 'vitest';
import { arnOf, aws, bodies, config, createQueue, failure } from './setup.js';

describe('SNS', () => {
  const sns = new SNS(config);
  async function subscribe(TopicArn, name, RawMessageDelivery) {
    const url = await createQueue(name);
    await sns.subscribe({ TopicArn, Protocol: 'sqs', Endpoint: arnOf(name), Attributes: { RawMessageDelivery } });
    return url;
  }

  test("tells a topic's attributes", async () => {
    const { TopicArn } = await sns.createTopic({ Name: 'news', Attributes: { MaximumMessageSize: '1048576' } });
    expect((await sns.getTopicAttributes({ TopicArn })).Attributes).toEqual({
      TopicArn,
      MaximumMessageSize: '1048576',
    });
  });

  test('delivers raw and in an envelope', async () => {
    const { TopicArn } = await sns.createTopic({ Name: 'news' });
    const [raw, wrapped] = [await subscribe(TopicArn, 'raw', 'true'), await subscribe(TopicArn, 'wrapped', 'false')];
    const Message = '<a b="&"> + 字😀';
    const MessageAttributes = {
      'once.id': { DataType: 'String', StringValue: 'id' },
      entry: { DataType: 'Binary', BinaryValue: new Uint8Array([255]) },
    };
    const { MessageId } = await sns.publish({ TopicArn, Message, MessageAttributes });
    expect(aws.peek(raw)).toMatchObject([
      { Body: Message, MessageAttributes: { 'once.id': { StringValue: 'id' }, entry: { BinaryValue: '/w==' } } },
    ]);
    expect(JSON.parse(aws.peek(wrapped)[0].Body)).toMatchObject({
      Type: 'Notification',
      MessageId,
      TopicArn,
      Message,
      MessageAttributes: { 'once.id': { Type: 'String', Value: 'id' }, entry: { Type: 'Binary', Value: '/w==' } },
    });

    const eleven = Object.fromEntries([...'abcdefghijk'].map((name) => [name, MessageAttributes['once.id']]));
    await sns.publish({ TopicArn, Message, MessageAttributes: eleven });
    expect([aws.peek(raw).length, aws.peek(wrapped).length]).toEqual([1, 2]);
  });

  test('a FIFO batch keeps order and group, drops repeats, and fails by entry', async () => {
    const { TopicArn } = await sns.createTopic({ Name: 'news.fifo', Attributes: { FifoTopic: 'true' } });
    const url = await subscribe(TopicArn, 'raw.fifo', 'true');
    const PublishBatchRequestEntries = ['b', 'a', 'b', ''].map((Message, index) => ({
      Id: `e${index}`,
      Message,
      MessageGroupId: 'g',
      MessageDeduplicationId: `d${Message}`,
    }));
    const { Successful, Failed } = await sns.publishBatch({ TopicArn, PublishBatchRequestEntries });
    expect([Successful.length, Failed]).toMatchObject([3, [{ Id: 'e3', Code: 'InvalidParameter', SenderFault: true }]]);
    expect(bodies(aws.peek(url))).toEqual(['b', 'a']);
    expect(aws.peek(url)[0].Attributes).toMatchObject({ MessageGroupId: 'g', MessageDeduplicationId: 'db' });
    expect((await failure(sns.publish({ TopicArn, Message: 'x' }))).name).toBe('InvalidParameterException');
  });

  test('refuses what is over 256 KiB, a filter policy and a deleted topic', async () => {
    const { TopicArn } = await sns.createTopic({ Name: 'news' });
    const PublishBatchRequestEntries = ['a', 'b'].map((Id) => ({ Id, Message: 'x'.repeat(131_073) }));
    expect((await failure(sns.publishBatch({ TopicArn, PublishBatchRequestEntries }))).name).toBe(
      'BatchRequestTooLongException',
    );
    const filtered = sns.subscribe({
      TopicArn,
      Protocol: 'sqs',
      Endpoint: arnOf('q'),
      Attributes: { FilterPolicy: '{}' },
    });
    expect((await failure(filtered)).message).toContain('FilterPolicy');
    await sns.deleteTopic({ TopicArn });
    expect(await failure(sns.publish({ TopicArn, Message: 'x' }))).toBeInstanceOf(NotFoundException);
  });
});

describe('EventBridge', () => {
  const events = new EventBridge(config);
  const entry = { EventBusName: 'shop', Source: 'orders', DetailType: 'Placed', Detail: '{"kind":"a"}' };

  test('delivers what matches, unchanged, and fails by entry', async () => {
    const url = await createQueue('target');
    const { EventBusArn } = await events.createEventBus({ Name: 'shop' });
    await events.putRule({
      Name: 'r',
      EventBusName: 'shop',
      EventPattern: '{"source":["orders"],"detail":{"kind":["a"]}}',
    });
    await events.putTargets({ Rule: 'r', EventBusName: 'shop', Targets: [{ Id: 't', Arn: arnOf('target') }] });
    const Detail = '{"kind":["b","a"],"id":12345678901234567891}';
    const changes = [
      { EventBusName: EventBusArn, Detail },
      { Detail: '{"kind":"b"}' },
      { Detail: '[]' },
      { Source: 'aws.s3' },
    ];
    const { Entries, FailedEntryCount } = await events.putEvents({
      Entries: changes.map((change) => ({ ...entry, ...change })),
    });

    expect(FailedEntryCount).toBe(2);
    expect(Entries.map(({ ErrorCode }) => ErrorCode)).toEqual([
      undefined,
      undefined,
      'MalformedDetail',
      'NotAuthorizedForSourceException',
    ]);
    const delivered = bodies(aws.peek(url));
    expect(delivered).toEqual([expect.stringContaining(Detail)]);
    expect(JSON.parse(delivered[0])).toMatchObject({
      id: Entries[0].EventId,
      source: 'orders',
      'detail-type': 'Placed',
    });
  });

  test('accepts events for a deleted bus, which only DescribeEventBus reveals', async () => {
    await events.createEventBus({ Name: 'shop' });
    expect((await events.describeEventBus({ Name: 'shop' })).Name).toBe('shop');
    await events.deleteEventBus({ Name: 'shop' });
    expect((await events.putEvents({ Entries: [entry] })).FailedEntryCount).toBe(0);
    expect((await failure(events.describeEventBus({ Name: 'shop' }))).name).toBe('ResourceNotFoundException');
  });

  test.each([
    ['7100000000000000001', '7100000000000000002'],
    ['1.000000000000000001', '1.000000000000000002'],
  ])('tells %s from %s', async (wanted, other) => {
    const url = await createQueue('target');
    await events.putRule({ Name: 'r', EventPattern: `{"detail":{"n":[${wanted}]}}` });
    await events.putTargets({ Rule: 'r', Targets: [{ Id: 't', Arn: arnOf('target') }] });
    const Entries = [other, wanted].map((n) => ({ ...entry, EventBusName: 'default', Detail: `{"n":${n}}` }));
    await events.putEvents({ Entries });
    expect(bodies(aws.peek(url))).toEqual([expect.stringContaining(`{"n":${wanted}}`)]);
  });

  test('refuses a pattern operator by name', async () => {
    const error = await failure(events.putRule({ Name: 'r', EventPattern: '{"source":[{"prefix":"a"}]}' }));
    expect(error).toMatchObject({ name: 'InvalidEventPatternException', message: expect.stringContaining('"prefix"') });
  });
});
