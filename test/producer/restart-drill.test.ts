import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { transportId } from 'sqs-once';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createWorld } from '../support/world.js';

test('after SIGKILL, a new process sends what PostgreSQL committed and fences what it did not', {
  timeout: 150_000,
}, async () => {
  const world = await createWorld();
  const directory = mkdtempSync(join(tmpdir(), 'sqs-once-drill-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const env = {
    ...process.env,
    ONCE_PRODUCER: 'checkout',
    ONCE_TABLE: 'store',
    ONCE_METRICS: 'false',
    ONCE_DESTINATIONS: JSON.stringify(world.shared.destinations),
  };
  const script = join(import.meta.dirname, 'drill-process.ts');
  // The baseline compiler alone starts PostgreSQL's WebAssembly in far less CPU time.
  const run = (...step) =>
    promisify(execFile)(process.execPath, ['--liftoff-only', '--import', 'tsx', script, directory, ...step], { env });

  await expect(run('die-after-commit', 'paid')).rejects.toMatchObject({ signal: 'SIGKILL' });
  await expect(run('die-before-commit', 'abandoned')).rejects.toMatchObject({ signal: 'SIGKILL' });
  expect((await world.scan('store')).map(({ state }) => state)).toEqual(['prepared', 'prepared']);
  expect(world.queued(world.outUrl)).toEqual([]);

  const { stdout } = await run('check', 'abandoned');
  expect(JSON.parse(stdout)).toEqual({ checked: 2, lateExecute: 'rollback', orders: ['paid'] });

  world.skip(3600);
  await world.sweep();
  const consumer = vi.fn();
  await world.poll(world.lambda(consumer, { decoding: { key: transportId } }), { queueUrl: world.outUrl });
  expect(consumer.mock.calls.map(([{ body }]) => body)).toEqual([{ id: 'paid', cents: 500 }]);
});
