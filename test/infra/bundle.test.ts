import { execFileSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { bundle } from '../../infra/bundle.js';

const directory = realpathSync(mkdtempSync(join(tmpdir(), 'bundle é ')));
afterAll(() => rmSync(directory, { recursive: true }));

function bundleAndCall(name, source, exportName = 'handler', options = {}) {
  const outdir = join(directory, `${name}.out`);
  writeFileSync(join(directory, name), source);
  bundle(join(directory, name), exportName, outdir, options);
  const script = "console.log(await (await import('./index.mjs')).handler())";
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], {
    cwd: outdir,
    encoding: 'utf8',
  }).trim();
}

it('runs CommonJS that requires a built-in module and asks for its directory', () => {
  const source = "exports.handler = () => require('node:path').basename(__dirname);";
  expect(bundleAndCall('old.cjs', source)).toBe('old.cjs.out');
});

it('runs a module that makes a require of its own, and awaits at its top level', () => {
  const source = `import { createRequire } from 'node:module';
    const require = await createRequire(import.meta.url);
    export const handler = () => require('node:path').extname('a.b');`;
  expect(bundleAndCall('own.ts', source, 'handler', { minify: false })).toBe('.b');
});

it('keeps the names of error classes', () => {
  const source = 'class CardDeclined extends Error {}; export const main = () => new CardDeclined().constructor.name;';
  expect(bundleAndCall('names.ts', source, 'main')).toBe('CardDeclined');
});

it('takes a file saved on Windows, and further options', () => {
  const source = '\uFEFFexport const handler = () =>\r\n  STAGE + " 支払い";\r\n';
  expect(bundleAndCall('windows.ts', source, 'handler', { define: { STAGE: '"test"' } })).toBe('test 支払い');
});

it('fails when the entry lacks the handler', () => {
  expect(() => bundleAndCall('typo.ts', 'export const hander = () => 1;')).toThrow(/typo.ts" for import "handler"/);
});
