import { once } from 'node:events';
import { interruptible, note } from '../cli/terminal.js';
import { describeDev, describeEvent } from './describe.js';
import { type DevOptions, startDev } from './runner.js';
import type { DevEvent } from './session.js';

/** Runs until Ctrl-C. */
export function serve(options: Omit<DevOptions, 'onEvent' | 'signal'>): Promise<void> {
  return interruptible(async (signal) => {
    const stopped = once(signal, 'abort');
    note('Synthesising…', 'dim');
    const dev = await startDev({ ...options, signal, onEvent });
    try {
      process.stdout.write(`${describeDev(dev).join('\n')}\n`);
      await stopped;
    } finally {
      await dev.stop();
    }
  });
}

function onEvent(event: DevEvent): void {
  const line = describeEvent(event);
  if (line) process.stdout.write(`${line}\n`);
}
