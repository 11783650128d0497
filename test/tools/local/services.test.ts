import { request } from 'node:http';
import { CloudFormation } from '@aws-sdk/client-cloudformation';
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { Lambda } from '@aws-sdk/client-lambda';
import { S3 } from '@aws-sdk/client-s3';
import { SQS } from '@aws-sdk/client-sqs';
import { STS } from '@aws-sdk/client-sts';
import FakeTimers from '@sinonjs/fake-timers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ConnectionCut, createLocalServices, ServiceError, startLocalAws } from '../../../lib/tools/local/index.js';
import { aws, bodies, config, createQueue, dynamodb, failure, receive, sqs, tableInput } from './setup.js';

const put = { TableName: 'things', Item: { id: { S: 'a' } } };

describe.each([
  ['over a socket', () => aws],
  ['in process', createLocalServices],
])('interceptors %s', (_name, create) => {
  async function prepare(interceptor) {
    const services = create();
    const { QueueUrl } = await services.call('sqs', 'CreateQueue', { QueueName: 'q' });
    onTestFinished(services.intercept(interceptor));
    return { services, QueueUrl, options: { ...services.clientConfig, maxAttempts: 1 } };
  }

  test('see who asks for what, and change input and output', async () => {
    const seen = [];
    const { services, QueueUrl, options } = await prepare(async (request, next) => {
      seen.push([request.service, request.operation, request.accessKeyId]);
      const output = await next({ ...request, input: { ...request.input, Entries: request.input.Entries.slice(1) } });
      return { ...output, Failed: [{ Id: 'a', Code: 'InternalError', SenderFault: false }] };
    });
    const Entries = ['a', 'b'].map((Id) => ({ Id, MessageBody: Id }));
    expect((await new SQS(options).sendMessageBatch({ QueueUrl, Entries })).Failed).toMatchObject([{ Id: 'a' }]);
    await services.call('sqs', 'ListQueues');
    expect([seen, bodies(services.peek(QueueUrl))]).toEqual([[['sqs', 'SendMessageBatch', 'local']], ['b']]);
  });

  test('throw errors that the SDK surfaces with their fields', async () => {
    const CancellationReasons = [{ Code: 'ThrottlingError' }];
    const { options } = await prepare(async () => {
      throw new ServiceError('TransactionCanceledException', 'no', { status: 409, CancellationReasons });
    });
    const error = await failure(new DynamoDB(options).transactWriteItems({ TransactItems: [{ Put: put }] }));
    expect(error).toMatchObject({ name: 'TransactionCanceledException', message: 'no', CancellationReasons });
    expect(error.$metadata.httpStatusCode).toBe(409);
  });

  test('cut the connection before or after the effect', async () => {
    const { services, QueueUrl, options } = await prepare(async ({ input }, next) => {
      if (input.MessageBody === 'after') await next();
      throw new ConnectionCut();
    });
    for (const MessageBody of ['before', 'after']) {
      expect((await failure(new SQS(options).sendMessage({ QueueUrl, MessageBody }))).code).toBe('ECONNRESET');
    }
    expect(bodies(services.peek(QueueUrl))).toEqual(['after']);
  });
});

test('a snapshot brings back data, time and ids, again and again', async () => {
  await dynamodb.createTable(tableInput('things'));
  const QueueUrl = await createQueue('q');
  await sqs.sendMessage({ QueueUrl, MessageBody: 'kept' });
  const snapshot = aws.snapshot();
  const runs = [];
  for (let run = 0; run < 3; run++) {
    await dynamodb.putItem({ ...put, ConditionExpression: 'attribute_not_exists(id)' });
    await sqs.sendMessage({ QueueUrl, MessageBody: 'new' });
    runs.push((await receive(QueueUrl)).map(({ MessageId, Body }) => [MessageId, Body]));
    aws.clock.advance(86_400_000);
    snapshot.restore();
  }
  expect(runs[0]).toHaveLength(2);
  expect(runs).toEqual([runs[0], runs[0], runs[0]]);
  expect(aws.clock.now()).toBeLessThanOrEqual(Date.now());
});

test('under fake timers everything ends, and two runs are the same', async () => {
  async function run() {
    const timers = FakeTimers.install({ now: 1e12, toFake: ['Date', 'setTimeout', 'clearTimeout', 'setImmediate'] });
    try {
      const services = createLocalServices();
      const { call } = services;
      services.transactionMs = 50;
      await call('dynamodb', 'CreateTable', tableInput('things'));
      const { QueueUrl } = await call('sqs', 'CreateQueue', { QueueName: 'q' });
      const log = [];
      const handler = async (event) => {
        await call('dynamodb', 'TransactWriteItems', { TransactItems: [{ Put: put }] });
        log.push(Date.now() - 1e12, event, await call('dynamodb', 'Scan', { TableName: 'things' }));
      };
      services.poller({ queueUrl: QueueUrl, handler }).start();
      await call('sqs', 'SendMessage', { QueueUrl, MessageBody: 'x', DelaySeconds: 60 });
      call('sqs', 'ReceiveMessage', { QueueUrl, WaitTimeSeconds: 20 }).then(() => log.push(Date.now() - 1e12));
      await timers.runAllAsync();
      return log;
    } finally {
      timers.uninstall();
    }
  }
  const log = await run();
  expect(log).toMatchObject([20_000, 60_050, { Records: [{ body: 'x' }] }, { Items: [put.Item] }]);
  expect(await run()).toEqual(log);
});

test('DescribeStacks answers with registered outputs', async () => {
  const cloudFormation = new CloudFormation(config);
  const OutputValue = '{"name":"<a> & \'b\'"}';
  aws.registerStack('Shop', { Consumer: OutputValue });
  const { Stacks } = await cloudFormation.describeStacks({ StackName: 'Shop' });
  expect(Stacks).toMatchObject([{ StackName: 'Shop', Outputs: [{ OutputKey: 'Consumer', OutputValue }] }]);
  const error = await failure(cloudFormation.describeStacks({ StackName: 'Other' }));
  expect(error).toMatchObject({ name: 'ValidationError', message: 'Stack with id Other does not exist' });
});

test('an unknown operation is named', async () => {
  expect((await failure(sqs.startMessageMoveTask({ SourceArn: 'x' }))).message).toContain('sqs StartMessageMoveTask');
  await expect(aws.call('kms', 'Decrypt')).rejects.toThrow('kms Decrypt');
});

test.each([
  ['lambda POST /2015-03-31/functions/f/invocations', () => new Lambda(config).invoke({ FunctionName: 'f' })],
  ['lambda GET /2015-03-31/functions', () => new Lambda(config).listFunctions({})],
  ['sts GetCallerIdentity', () => new STS(config).getCallerIdentity({})],
  ['s3 GET bucket ?list-type', () => new S3(config).listObjectsV2({ Bucket: 'files' })],
])('a call that is not modelled fails with its name, in any protocol: %s', async (name, call) => {
  const error = await failure(call());
  expect(error.name).toBe('UnknownOperationException');
  expect(error.message).toContain(`do not implement ${name}`);
});

test.each([
  [{}, 200],
  [{ origin: 'https://shop.example' }, 403],
  [{ host: 'shop.example' }, 403],
])('a request with the headers %o gets %i', async (extra, status) => {
  const headers = {
    authorization: 'AWS4-HMAC-SHA256 Credential=local/20260101/us-east-1/sqs/aws4_request',
    'x-amz-target': 'AmazonSQS.ListQueues',
    ...extra,
  };
  const response = await new Promise((resolve) =>
    request(aws.endpoint, { method: 'POST', headers }, resolve).end('{}'),
  );
  expect(response.resume().statusCode).toBe(status);
});

test('a default client finds the services through env, and stop ends its long poll and frees the port', async () => {
  const own = await startLocalAws();
  for (const [name, value] of Object.entries(own.env)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
  const client = new SQS({ useQueueUrlAsEndpoint: false, maxAttempts: 1 });
  const { QueueUrl } = await client.createQueue({ QueueName: 'q' });
  expect(QueueUrl).toBe(`${own.endpoint}/000000000000/q`);

  const port = Number(new URL(own.endpoint).port);
  await expect(startLocalAws({ port })).rejects.toThrow('EADDRINUSE');
  const ended = vi.fn();
  own.call('sqs', 'ReceiveMessage', { QueueUrl, WaitTimeSeconds: 20 }).then(ended);
  await own.stop();
  expect(ended).toHaveBeenCalledWith({});
  await (await startLocalAws({ port })).stop();
});
