import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ROOT } from '../../../scripts/demo/shop.js';
import { assemblyOf, directoryWith, isRunning, lambda, PATIENTLY, role, run } from './support.js';

/** Prints its own pid and that of a process that it started, and never yields again. */
const SPIN = `() => {
  const { pid } = require('node:child_process').spawn('sleep', ['600']);
  require('node:fs').writeSync(1, 'pids ' + process.pid + ' ' + pid + '\\n');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}`;

const NOISY = `async () => {
  const text = '\\u001B[2J\\u009B\\u202E';
  const outcome = { consumer: 'orders', messageId: 'm', key: text + '\\n', attempt: 2, outcome: 'retried', delaySeconds: 5 };
  require('node:diagnostics_channel').channel('sqs-once:outcome').publish(outcome);
  console.log(JSON.stringify(outcome), '\\n{"_aws":{}}\\n' + text);
  throw new Error(text);
}`;

function startCommand(...args: string[]) {
  const temporary = directoryWith({});
  const child = spawn(process.execPath, ['--import', 'tsx', 'lib/tools/cli/main.ts', 'dev', ...args], {
    cwd: ROOT,
    env: { ...process.env, TMPDIR: temporary },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const printed = async (pattern: RegExp) => {
    await expect.poll(() => output, PATIENTLY).toMatch(pattern);
    return pattern.exec(output)?.slice(1) ?? [];
  };
  return {
    child,
    printed,
    output: () => output,
    leftovers: () => readdirSync(temporary).filter((name) => name.startsWith('sqs-once-dev')),
    async invoke(name: string) {
      const [url = ''] = await printed(/Invoke +(\S+)\n/);
      return fetch(url.replace('NAME', name), { method: 'POST' }).catch(() => undefined);
    },
  };
}

const app = () => assemblyOf({ App: { Resources: { Role: role(), Spin: lambda(SPIN), Noisy: lambda(NOISY) } } });

test.each(['SIGINT', 'SIGKILL'] as const)('%s leaves no process and no file behind', async (signal) => {
  const dev = startCommand('--app', app());
  void dev.invoke('App-Spin');
  const pids = (await dev.printed(/pids (\d+) (\d+)\n/)).map(Number);
  expect(pids.filter(isRunning)).toHaveLength(2);
  expect(dev.leftovers()).toHaveLength(1);

  dev.child.kill(signal);
  expect(await once(dev.child, 'close')).toEqual(signal === 'SIGINT' ? [130, null] : [null, 'SIGKILL']);
  await expect.poll(() => [...pids.filter(isRunning), ...dev.leftovers()], PATIENTLY).toEqual([]);
  expect(dev.output()).not.toContain('failed');
});

test('a message gets one line, control characters are spelled out, and the console is served', async () => {
  const dev = startCommand('--app', app());
  await dev.invoke('App-Noisy');
  await Promise.all([/^retried/m, /^log/m, /^failed/m].map(dev.printed));
  const text = String.raw`\u001b[2J\u009b\u202e`;
  expect(
    dev
      .output()
      .split(/Ready.*\n/)[1]
      ?.trimEnd()
      .split('\n')
      .filter((line) => !/^ +at /.test(line))
      .sort(),
  ).toEqual([
    `failed         App-Noisy  Error: ${text}`,
    `log            App-Noisy  ${text}`,
    `retried        orders    ${text}\\u000a  (attempt 2, again in 5 s)`,
  ]);
  expect(dev.output()).toMatch(/^failed .*\n +at .*index\.js:6:/m);
  const [url = ''] = await dev.printed(/Console +(\S+)\/\n/);
  expect((await fetch(url, { redirect: 'manual' })).status).toBe(302);
});

test('giving up during synthesis ends the app', async () => {
  const cwd = directoryWith({
    'app.cjs': `require('node:fs').writeFileSync('pid', String(process.pid)); setInterval(() => {}, 1e6)`,
  });
  const controller = new AbortController();
  const starting = run('node app.cjs', { cwd, signal: controller.signal });
  const readPid = () => (existsSync(join(cwd, 'pid')) ? Number(readFileSync(join(cwd, 'pid'), 'utf8')) : 0);
  await expect.poll(readPid, PATIENTLY).toBeGreaterThan(0);
  controller.abort(new Error('Stopped.'));
  await expect(starting).rejects.toThrow('Stopped.');
  await expect.poll(() => isRunning(readPid()), PATIENTLY).toBe(false);
});

test("the app gets cdk.json's context, even with a byte order mark, and none of the user's credentials", async () => {
  for (const name of ['AWS_PROFILE', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN']) vi.stubEnv(name, 'secret');
  onTestFinished(() => void vi.unstubAllEnvs());
  const cwd = directoryWith({
    'cdk.json': `\uFEFF${JSON.stringify({ app: 'node app.cjs', context: { a: 'file', b: 'file' } })}\r\n`,
    'cdk.context.json': { a: 'cache', c: 'cache' },
    'app.cjs': `const seen = [require(process.env.CONTEXT_OVERFLOW_LOCATION_ENV), process.env];
      require('node:fs').writeFileSync('seen.json', JSON.stringify(seen));
      console.error('Refused');
      process.exitCode = 2;`,
  });
  const onEvent = vi.fn();
  const starting = run('', { app: undefined, cwd, context: { b: 'flag' }, onEvent });
  await expect(starting).rejects.toThrow('The CDK app failed: "node app.cjs" ended with status 2.');

  expect(onEvent).toHaveBeenCalledWith({ type: 'log', source: 'cdk', line: 'Refused' });
  const [context, env] = JSON.parse(readFileSync(join(cwd, 'seen.json'), 'utf8'));
  expect(context).toMatchObject({ a: 'file', b: 'flag', c: 'cache' });
  expect(env).toMatchObject({ CDK_DEFAULT_ACCOUNT: '000000000000', AWS_SECRET_ACCESS_KEY: 'local' });
  expect(Object.values(env)).not.toContain('secret');
});

test.each([
  [{}, 'There is no cdk.json with an "app"'],
  [{ 'cdk.json': '{,}' }, 'cdk.json is not JSON'],
  [{ 'cdk.json': { app: 'exit 0' } }, '"exit 0" ran, but synthesised no CDK app.'],
])('a project that cannot start says why: %j', async (files, message) => {
  await expect(run('', { app: undefined, cwd: directoryWith(files) })).rejects.toThrow(message);
});
