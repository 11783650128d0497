import { once } from 'node:events';
import { type DevOptions, startDev } from '../dev/runner.js';
import type { DevEvent } from '../dev/session.js';
import { describeDev, describeEvent } from './dev-describe.js';
import { interruptible, note } from './terminal.js';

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
