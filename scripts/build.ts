import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundle } from '../infra/bundle.js';
import { buildPage } from './build-page.js';

const inProject = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));
const tsc = fileURLToPath(new URL('bin/tsc', import.meta.resolve('typescript/package.json')));

rmSync(inProject('dist'), { recursive: true, force: true });
execFileSync(process.execPath, [tsc, '--project', inProject('scripts/tsconfig.build.json')], { stdio: 'inherit' });
bundle(inProject('handlers/sweeper.ts'), 'handler', inProject('dist/sweeper'));
buildPage(inProject('dist/page'));
chmodSync(inProject('dist/lib/tools/cli/main.js'), 0o755);
