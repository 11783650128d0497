import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

function linesIn(folder) {
  const root = new URL(`../../../lib/tools/${folder}/`, import.meta.url);
  return readdirSync(root, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.tsx?$/.test(name))
    .flatMap((name) =>
      readFileSync(new URL(name, root), 'utf8')
        .split('\n')
        .map((line) => `${name}: ${line}`),
    );
}

const citesFlag = (line) => /(?<![\w-])--[a-z]{2}/.test(line);

test.for(['operations', 'console'])('nothing in %s/ cites a flag of the command line', (folder) => {
  expect(linesIn('cli').some(citesFlag)).toBe(true);
  expect(linesIn(folder).filter(citesFlag)).toEqual([]);
});

test('the operations import neither of their fronts', () => {
  const imports = linesIn('operations').filter((line) => /(from |import\()'/.test(line));
  expect(imports.length).toBeGreaterThan(0);
  expect(imports.filter((line) => /\/(cli|console)\/|'(commander|hono|preact)/.test(line))).toEqual([]);
});
