import { once } from 'node:events';
import { type DevOptions, startDev } from '../dev/runner.js';
import type { DevEvent } from '../dev/session.js';
import { describeDev, describeEvent } from './dev-describe.js';
import { readKeys } from './dev-keys.js';
import { interruptible, note } from './terminal.js';

/** Runs until Ctrl-C. */
export function serve(options: Omit<DevOptions, 'onEvent' | 'signal'>): Promise<void> {
  let hasTwins = false;
  function onEvent(event: DevEvent): void {
    const text = describeEvent(event, { byFunction: hasTwins });
    if (text) process.stdout.write(`${text}\n`);
  }

  return interruptible(async (signal) => {
    const stopped = once(signal, 'abort');
    note('Synthesising…', 'dim');
    const dev = await startDev({ ...options, signal, onEvent });
    hasTwins = dev.consoles.length > 1;
    const stopReading = readKeys((key) => {
      if (key === 's') dev.skip().catch(({ message }) => note(message, 'red'));
    });
    try {
      process.stdout.write(`${describeDev(dev).join('\n')}\n`);
      await stopped;
    } finally {
      await dev.stop();
      stopReading();
    }
  });
}
