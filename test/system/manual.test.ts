import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';

const root = join(import.meta.dirname, '../..');
const read = (path) => readFileSync(join(root, path), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(join(root, folder), { recursive: true })
    .filter((name) => ending.test(name))
    .map((name) => `${folder}/${name}`);
const pages = ['README.md', 'CHANGELOG.md', ...filesIn('docs', /\.md$/)];
const unindented = (text) => text.replace(/^ +/gm, '');
const anchorsOf = (page) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

describe.each(pages)('%s', (page) => {
  test('takes every sample from a file that is compiled', () => {
    const samples = [...read(page).matchAll(/(?:<!-- from: (\S+) -->\n)?```(?:ts|js|typescript)\n(.*?)```/gs)];
    const strays = samples.filter(
      ([, source = '', code]) =>
        !/^(docs\/examples|handlers|infra)\//.test(source) || !unindented(read(source)).includes(unindented(code)),
    );
    expect(strays.map(([sample]) => sample)).toEqual([]);
  });

  test('links to pages and headings that exist', () => {
    const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  });
});

test('the README lists every page', () => {
  expect(filesIn('docs', /\.md$/).filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

test('every error has its remedy', () => {
  const names = read('lib/support/errors.ts')
    .match(/type ErrorName =[^;]*/)[0]
    .match(/(?<=')\w+(?=')/g);
  expect(names).toContain('InvalidMessage');
  expect(names.filter((name) => !read('docs/errors.md').includes(`| \`${name}\` |`))).toEqual([]);
});

test('each folder imports only from those below it in the map of the code', () => {
  const layers = [...read('docs/code-map.md').matchAll(/^\| `([\w/]+\/)` \|/gm)].map(([, folder]) => folder);
  const layerOf = (path) => layers.findIndex((folder) => path.startsWith(folder));
  const imports = layers
    .flatMap((folder) => filesIn(folder.slice(0, -1), /\.tsx?$/))
    .flatMap((file) =>
      [...read(file).matchAll(/(?:from |import\()'(\.[^']*)'/g)].map(([, path]) => [file, join(dirname(file), path)]),
    );
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(([file, target]) => layerOf(target) !== -1 && layerOf(target) < layerOf(file))).toEqual([]);
});
