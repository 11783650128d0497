import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

test('bodies and contexts are inferred, on Middy 7 and 6', () => {
  const { status, stdout } = spawnSync('npx', ['tsc', '--project', import.meta.dirname], { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
