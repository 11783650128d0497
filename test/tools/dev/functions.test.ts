import { devNull } from 'node:os';
import { promisify } from 'node:util';
import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { afterEach, expect, test, vi } from 'vitest';
import { refusingAws } from '../../../lib/tools/dev/isolation.js';
import { startSchedule } from '../../../lib/tools/dev/schedule.js';
import { LATE_STAGING_CHANNEL } from '../../../lib/transaction/late-staging.js';
import { allow, arn, isRunning, lambda, mapping, PATIENTLY, queue, ref, role, runResources } from './support.js';

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

test('a function is killed at its timeout, and its message goes round again and then to the DLQ', async () => {
  const dev = await runResources({
    Role: role(allow('sqs:*')),
    Jobs: queue({ VisibilityTimeout: 600, RedrivePolicy: { deadLetterTargetArn: arn('Dead'), maxReceiveCount: 1 } }),
    Dead: queue(),
    Stuck: lambda('() => { console.log(process.pid); for (;;); }', { Timeout: 1 }),
    Mapping: mapping('Jobs', 'Stuck'),
  });
  await dev.send('App-Jobs', 'job');

  const error = expect.objectContaining({ name: 'Sandbox.Timedout', message: 'Task timed out after 1.00 seconds' });
  await expect.poll(() => dev.events, PATIENTLY).toContainEqual({ type: 'failed', source: 'App-Stuck', error });
  const pid = Number(dev.logs()[0]);
  expect(pid).toBeGreaterThan(0);
  await expect.poll(() => isRunning(pid), PATIENTLY).toBe(false);
  expect(dev.bodiesIn('App-Jobs')).toEqual(['job']);
  dev.aws.clock.advance(600_000);
  await expect.poll(() => dev.bodiesIn('App-Dead'), PATIENTLY).toEqual(['job']);
});

test('late staging is reported as a failure, even after its invocation', async () => {
  const dev = await runResources({
    Role: role(),
    Worker: lambda(`async () => {
      const channel = require('node:diagnostics_channel').channel('${LATE_STAGING_CHANNEL}');
      setTimeout(() => channel.publish({ error: new Error('Await it.') }), 10);
    }`),
  });
  await dev.invoke('App-Worker');
  const error = expect.objectContaining({ name: 'LateStaging', message: 'Await it.' });
  await expect.poll(() => dev.events, PATIENTLY).toEqual([{ type: 'failed', source: 'App-Worker', error }]);
});

test('a process is reused after an error, and replaced after a crash', async () => {
  const dev = await runResources({
    Role: role(),
    Worker: lambda(`async ({ fail, exit }) => {
      if (fail) throw new RangeError('no');
      return exit ? process.exit(3) : process.pid;
    }`),
    Broken: lambda('1'),
  });
  const pid = await dev.invoke('App-Worker');
  await expect(dev.invoke('App-Worker', { fail: true })).rejects.toMatchObject({ name: 'RangeError', message: 'no' });
  expect(await dev.invoke('App-Worker')).toBe(pid);
  await expect(dev.invoke('App-Worker', { exit: true })).rejects.toThrow('The process ended with status 3');
  expect(await dev.invoke('App-Worker')).not.toBe(pid);
  await expect(dev.invoke('App-Broken')).rejects.toThrow('index.js exports no function "handler".');
});

test("a function gets its template's variables and the local endpoint, and nothing of the user's", async () => {
  vi.stubEnv('AWS_SESSION_TOKEN', 'secret');
  vi.stubEnv('MY_PASSWORD', 'secret');
  const Variables = { QUEUE: ref('Jobs'), AWS_BUCKET: 'kept', AWS_ENDPOINT_URL_SQS: 'secret', AWS_PROFILE: 'secret' };
  const dev = await runResources({
    Role: role(),
    Jobs: queue(),
    Worker: lambda('(event, context, callback) => void setTimeout(callback, 1, null, process.env)', {
      Environment: { Variables },
    }),
  });
  const env = await dev.invoke('App-Worker');
  expect(env).toMatchObject({
    QUEUE: dev.queueUrls[0],
    AWS_BUCKET: 'kept',
    AWS_ENDPOINT_URL: dev.aws.endpoint,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
  });
  expect(Object.values(env)).not.toContain('secret');
});

test("AWS's host names are refused before they are looked up", async () => {
  const resolver = vi.fn((_host, _options, callback) => callback(null, '127.0.0.1'));
  const lookup = promisify(refusingAws(resolver));
  for (const host of ['x.amazonaws.com', 'X.AMAZONAWS.COM.CN.', 'x.api.aws']) {
    await expect(lookup(host, {})).rejects.toThrow(`refused ${host}`);
  }
  expect(resolver).not.toHaveBeenCalled();
  expect(await lookup('laws', {})).toBe('127.0.0.1');
});

test("code that does not bundle the SDK finds it, and is held to its role's policy", async () => {
  const dev = await runResources({
    Role: role(allow('sqs:SendMessage', arn('Open'))),
    Open: queue(),
    Closed: queue(),
    Worker: lambda(`async (input) => void (await new (require('@aws-sdk/client-sqs').SQS)().sendMessage(input))`),
  });
  const [open, closed] = dev.queueUrls.map((QueueUrl) => ({ QueueUrl, MessageBody: 'hi' }));
  await dev.invoke('App-Worker', open);
  await expect(dev.invoke('App-Worker', closed)).rejects.toMatchObject({ name: 'AccessDenied' });
  expect([dev.bodiesIn('App-Open'), dev.bodiesIn('App-Closed')]).toEqual([['hi'], []]);
});

test('a rule invokes its function on schedule, and the function sees the advanced clock', async () => {
  const rule = (State: string) => ({
    Type: 'AWS::Events::Rule',
    Properties: { State, ScheduleExpression: 'rate(1 minute)', Targets: [{ Arn: arn('Tick') }] },
  });
  const Tick = lambda(`async (event) => console.log(event['detail-type'] + ',' + Date.now())`);
  vi.useFakeTimers({ shouldAdvanceTime: true });
  const dev = await runResources({ Role: role(), Tick, On: rule('ENABLED'), Off: rule('DISABLED') });
  dev.aws.clock.advance(86_400_000);
  vi.advanceTimersByTime(61_000);
  vi.useRealTimers();

  await expect.poll(dev.logs, PATIENTLY).toHaveLength(1);
  const [type, time] = dev.logs().join().split(',');
  expect(type).toBe('Scheduled Event');
  expect(Math.round((Number(time) - Date.now()) / 3_600_000)).toBe(24);
  expect(dev.notRun).toEqual([{ type: 'AWS::Events::Rule', path: 'App/Off', reason: 'it is disabled' }]);
});

test.each([
  ['rate(1 minute)', 3, ['07T00:01:10', '07T00:02:10', '07T00:03:10']],
  ['rate(2 hours)', 300, ['07T02:00:10', '07T04:00:10']],
  ['cron(0/5 * * * ? *)', 12, ['07T00:05:00', '07T00:10:00']],
  ['cron(30 1 ? * 3 *)', 2880, ['08T01:30:00']],
])('%s fires when EventBridge would', (expression, minutes, expected) => {
  vi.useFakeTimers({ now: Date.parse('2030-01-07T00:00:10Z') });
  const times: string[] = [];
  const stop = startSchedule(expression, () => void times.push(new Date().toISOString().slice(8, 19)));
  vi.advanceTimersByTime(minutes * 60_000);
  stop();
  expect(times).toEqual(expected);
  expect(vi.getTimerCount()).toBe(0);
});

test("Lambda's Invoke works from the SDK and from curl, and not from a web page", async () => {
  const dev = await runResources({
    Role: role(),
    Echo: lambda(`async (event) => { if (event.fail) throw new TypeError('no'); return event; }`),
  });
  const client = new LambdaClient({ ...dev.aws.clientConfig, endpoint: dev.lambdaEndpoint });
  const invoke = (FunctionName: string, Payload: string) => client.send(new InvokeCommand({ FunctionName, Payload }));
  const post = (body: string, headers = {}) =>
    fetch(`${dev.lambdaEndpoint}/2015-03-31/functions/App-Echo/invocations`, { method: 'POST', body, headers });

  const failed = await invoke('arn:aws:lambda:us-east-1:000000000000:function:App-Echo', '{"fail":true}');
  expect(failed.FunctionError).toBe('Unhandled');
  expect(failed.Payload?.transformToString()).toBe('{"errorType":"TypeError","errorMessage":"no"}');
  await expect(invoke('Echo', '{}')).rejects.toThrow('There is no function Echo. These run here: App-Echo.');
  await expect(invoke('App-Echo', '{')).rejects.toMatchObject({ name: 'InvalidRequestContentException' });
  expect(await (await post('\uFEFF{"a":"é"}\r\n')).json()).toEqual({ a: 'é' });
  expect((await post('{}', { origin: dev.aws.endpoint })).status).toBe(403);
});
