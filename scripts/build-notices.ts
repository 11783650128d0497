import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const HEADING = `sqs-once includes code of these packages in its tools (lib/tools), the console's page (page) and the prebuilt
sweeper (sweeper). Each is under its own licence.`;
const RULE = '='.repeat(80);

const PACKAGE_DIRECTORY = /^.*[\\/]node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;
const LICENSE_FILE = /^(licen[cs]e|copying)/i;
const NOTICE_FILE = /^(copyright)?notice/i;

/** For packages that are published without their licence. The SDK's come from one repository, under one licence. */
const STAND_INS: readonly (readonly [name: RegExp, file: string])[] = [
  [/^@aws-sdk\//, '../node_modules/@aws-sdk/core/LICENSE'],
  [/^lazy$/, 'licenses/lazy.txt'],
];

/** The licences of the packages whose code is in the bundles that these source maps describe. */
export function noticesFor(sourceMaps: readonly string[]): string {
  const sections = [...new Set(sourceMaps.flatMap(packagesIn))].map(sectionFor).sort();
  return `${[HEADING, ...new Set(sections)].join(`\n\n${RULE}\n`)}\n`;
}

function packagesIn(sourceMap: string): string[] {
  const { sources }: { sources: string[] } = JSON.parse(readFileSync(sourceMap, 'utf8'));
  // A path is matched before it is resolved, since the checkout may itself lie in a node_modules.
  return sources.flatMap((source) => {
    const [directory] = PACKAGE_DIRECTORY.exec(source) ?? [];
    return directory ? [resolve(dirname(sourceMap), directory)] : [];
  });
}

function sectionFor(directory: string): string {
  const { name, version } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
  const filesLike = (pattern: RegExp): string[] =>
    readdirSync(directory)
      .filter((file) => pattern.test(file))
      .map((file) => join(directory, file));
  const licenses = filesLike(LICENSE_FILE);
  const files = [...(licenses.length > 0 ? licenses : [standInFor(name)]), ...filesLike(NOTICE_FILE)];
  return [`${name} ${version}`, ...files.map((file) => readFileSync(file, 'utf8').trimEnd())].join('\n\n');
}

function standInFor(name: string): string {
  const [, file] = STAND_INS.find(([pattern]) => pattern.test(name)) ?? [];
  if (!file) throw new Error(`${name} is bundled and has no licence file. Add its text to scripts/build-notices.ts.`);
  return fileURLToPath(new URL(file, import.meta.url));
}
