import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { noticesFor } from '../../scripts/build-notices.js';

/** The source map of a bundle of our own file and one package, which has these files and lies inside another. */
function sourceMapWith(files) {
  const directory = mkdtempSync(join(tmpdir(), 'sqs-once-notices-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = 'node_modules/outer/node_modules/@shop/inner';
  mkdirSync(join(directory, path), { recursive: true });
  const manifest = JSON.stringify({ name: '@shop/inner', version: '1.2.3' });
  for (const [name, text] of Object.entries({ ...files, 'package.json': manifest })) {
    writeFileSync(join(directory, path, name), text);
  }
  const sources = ['lib/ours.js', `${path}/a.js`, `${path}/lib/b.js`];
  writeFileSync(join(directory, 'index.js.map'), JSON.stringify({ sources }));
  return join(directory, 'index.js.map');
}

it("gives a bundled package's licence and notice once", () => {
  const [, ...sections] = noticesFor([sourceMapWith({ 'Licence.md': 'Terms.\n', NOTICE: 'Credit.\n' })]).split(/=+\n/);
  expect(sections).toEqual(['@shop/inner 1.2.3\n\nTerms.\n\nCredit.\n']);
});

it('refuses a bundled package that has no licence text', () => {
  expect(() => noticesFor([sourceMapWith({ NOTICE: 'Credit.\n' })])).toThrow(
    '@shop/inner is bundled and has no licence',
  );
});
