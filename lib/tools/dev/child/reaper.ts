// Cleans up after a parent that was killed outright. A function in an endless loop would never notice by itself.
import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';

let targets: number[] = [];
for await (const line of createInterface(process.stdin)) targets = JSON.parse(line);

for (const target of targets) {
  try {
    process.kill(target, 'SIGKILL');
  } catch {
    // It has ended by itself.
  }
}
rmSync(process.argv[2] as string, { recursive: true, force: true, maxRetries: 3 });
