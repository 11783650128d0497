// Time and peak memory of `sqs-once dlq summary` and `dlq redrive --all`, for 5,000 and for 50,000 dead letters.
// The built command runs in a process of its own; the local services run in this one.
import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { startNode } from '../../test/tools/cli/command.js';
import { createShop, STACK } from '../../test/tools/operations/fixture.js';

const SIZES = [5000, 50_000];
const HANDLE_LENGTH = 500;
const MOST_MEGABYTES = 200;
const MOST_RATIO = 12;
const REPORT_USAGE = `data:text/javascript,process.on('exit', () => console.error(JSON.stringify(process.resourceUsage())))`;

const root = fileURLToPath(new URL('../..', import.meta.url));
execFileSync('npm', ['run', '--silent', 'build'], { cwd: root, stdio: 'inherit' });

async function measure(shop, args, expected) {
  const start = performance.now();
  const command = ['--import', REPORT_USAGE, 'dist/lib/tools/cli/main.js', 'dlq', ...args, ...STACK];
  const { stdout, stderr, status } = await startNode(command, { env: shop.aws.env, cwd: root }).done;
  const seconds = (performance.now() - start) / 1000;
  if (status !== 0 || !stdout.startsWith(expected)) throw new Error(`dlq ${args[0]} went wrong:\n${stdout}${stderr}`);
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(stderr);
  return {
    command: args[0],
    seconds,
    cpuSeconds: (userCPUTime + systemCPUTime) / 1e6,
    megabytes: (maxRSS * 1024) / 1e6,
  };
}

/** A scan holds one receipt handle for each message, and those of SQS are far longer than the local ones. */
function lengthenHandles(shop) {
  shop.on('ReceiveMessage', async (input, next) => {
    const { Messages = [] } = await next(input);
    return { Messages: Messages.map((m) => ({ ...m, ReceiptHandle: m.ReceiptHandle.padEnd(HANDLE_LENGTH) })) };
  });
  for (const operation of ['DeleteMessageBatch', 'ChangeMessageVisibilityBatch']) {
    shop.on(operation, (input, next) =>
      next({ ...input, Entries: input.Entries.map((e) => ({ ...e, ReceiptHandle: e.ReceiptHandle.trim() })) }),
    );
  }
}

const results = [];
for (const letters of SIZES) {
  let stop: () => Promise<void>;
  const onTestFinished = (cleanup) => {
    stop = cleanup;
  };
  const shop = await createShop({ onTestFinished }, { watched: false });
  lengthenHandles(shop);
  for (let n = 0; n < letters; n++) {
    const failure = { key: `p-${n}`, errorMessage: `No ledger ${'abcde'[n % 5]} for payment p-${n}` };
    await shop.forge(JSON.stringify({ id: `p-${n}` }).padEnd(1024), failure);
  }
  results.push({ letters, ...(await measure(shop, ['summary'], `${letters.toLocaleString('en')} dead letters`)) });
  results.push({ letters, ...(await measure(shop, ['redrive', '--all', '--yes'], `${letters} moved`)) });
  if (new Set(shop.ids()).size !== letters || shop.bodies().length !== letters || shop.bodies(shop.dlqUrl).length > 0) {
    throw new Error('The redrive did not move each message once.');
  }
  await stop();
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0].model}`);
console.table(
  results.map(({ letters, command, seconds, cpuSeconds, megabytes }) => ({
    command,
    letters,
    seconds: Number(seconds.toFixed(1)),
    'CPU seconds': Number(cpuSeconds.toFixed(1)),
    'peak MB': Math.round(megabytes),
  })),
);
for (const command of ['summary', 'redrive']) {
  const [small, large] = results.filter((result) => result.command === command);
  const ratio = large.seconds / small.seconds;
  const met = ratio <= MOST_RATIO && large.megabytes < MOST_MEGABYTES;
  console.log(
    `${command}: ${ratio.toFixed(1)} times the time; ${met ? 'within' : 'OUTSIDE'} ${MOST_RATIO} times and ${MOST_MEGABYTES} MB`,
  );
  if (!met) process.exitCode = 1;
}
