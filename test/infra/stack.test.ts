import { execFileSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { bundle } from '../../infra/bundle.js';
import { OnceError } from '../../lib/support/errors.js';
import { stackOf } from '../../lib/support/stack.js';

const headings = (stack) => stack.split('\n').filter((line) => !line.startsWith('    at '));

describe('in a minified bundle', () => {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'stack (é) ')));
  afterAll(() => rmSync(directory, { recursive: true }));
  const entry = join(directory, 'pay.ts');
  writeFileSync(
    entry,
    `import { stackOf } from ${JSON.stringify(join(import.meta.dirname, '../../lib/support/stack.js'))};
function charge(): never {
  throw new RangeError('declined');
}
export function handler() {
  try { charge(); } catch (cause) {
    return stackOf(new Error('failed', { cause }));
  }
}`,
  );
  const run = (name, spoil?) => {
    const cwd = join(directory, name);
    bundle(entry, 'handler', cwd);
    spoil?.(join(cwd, 'index.mjs.map'));
    const script = "console.log((await import('./index.mjs')).handler())";
    return execFileSync(process.execPath, ['--input-type=module', '-e', script], { cwd, encoding: 'utf8' });
  };

  it("names the user's file and line, in the error and its cause", () => {
    const stack = run('whole');
    const source = relative(process.cwd(), entry);
    expect(stack).toContain(`Caused by: RangeError: declined\n    at charge (${source}:3:9)`);
    expect(stack.split('\n')[1]).toContain(`(${source}:7:20)`);
  });

  it.each([
    ['missing', (map) => rmSync(map)],
    ['cut', (map) => writeFileSync(map, '{"version":3,"sour')],
    ['empty', (map) => writeFileSync(map, '{"version":3,"sources":[],"mappings":""}')],
  ])('leaves the frames as they are when the map is %s', (name, spoil) => {
    expect(run(name, spoil)).toMatch(/declined\n {4}at charge \(file:.*index\.mjs:\d+:\d+\)/);
  });
});

it('ends a cycle, and a chain that is too long', () => {
  const first = new Error('first');
  first.cause = new Error('second', { cause: first });
  expect(headings(stackOf(first))).toEqual(['Error: first', 'Caused by: Error: second']);

  let long = new Error('root');
  for (let count = 0; count < 100; count++) long = new Error('x'.repeat(100_000), { cause: long });
  expect(stackOf(long)).toMatch(/Further causes are left out\.$/);
  expect(stackOf(long).length).toBeLessThan(25_000);
});

it.each([
  ['timed out', 'Error: timed out'],
  [{ card: '4242' }, 'Error: A value of type object was thrown, not an Error'],
  [null, 'Error: A value of type object was thrown, not an Error'],
])('describes the cause %j, which is no error', (cause, text) => {
  expect(stackOf(new Error('failed', { cause })).split('\nCaused by: ')[1]).toBe(text);
});

it('takes an error without a stack', () => {
  expect(stackOf(Object.assign(new Error('bare'), { stack: undefined }))).toBe('Error: bare');
});

it('shows what an error of ours hides only where a body may be quoted', () => {
  const cause = new TypeError('ann@example.com\n    at home', { cause: 'card 4242' });
  const error = new OnceError('SchemaThrew', 'The schema threw.', { cause, detail: 'It read 4242.' });
  expect(headings(stackOf(error))).toEqual([
    'SchemaThrew: The schema threw.',
    'Caused by: TypeError',
    'Caused by: Error',
  ]);
  expect(stackOf(error)).not.toContain('at home');
  expect(stackOf(error)).toMatch(/TypeError\n {4}at .*stack\.test\.ts/);
  expect(headings(stackOf(error, true))).toEqual([
    'SchemaThrew: The schema threw. It read 4242.',
    'Caused by: TypeError: ann@example.com',
    'Caused by: Error: card 4242',
  ]);
});
