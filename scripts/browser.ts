import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Browser, chromium } from 'playwright-core';
import { buildPage } from './build-page.js';

const NO_BACKGROUND_NETWORKING = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

/** Builds the page afresh and starts the Chromium of `CHROMIUM_PATH`, or the one on PATH. */
export function launchBrowser(): Promise<Browser> {
  buildPage(fileURLToPath(new URL('../dist/page', import.meta.url)));
  const onPath = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((directory) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(directory, name)));
  const executablePath = process.env.CHROMIUM_PATH || onPath.find(existsSync);
  if (!executablePath) throw new Error('Install Chromium and put it on PATH, or set CHROMIUM_PATH.');
  return chromium.launch({ executablePath, args: NO_BACKGROUND_NETWORKING });
}
