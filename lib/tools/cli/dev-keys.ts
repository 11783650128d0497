import { spawnSync } from 'node:child_process';

const CTRL_C = '\u0003';

/** Calls `onKey` for each key that is pressed in a terminal. Returns a function that gives the terminal back. */
export function readKeys(onKey: (key: string) => void): () => void {
  const { stdin } = process;
  if (!stdin.isTTY || isBackgroundJob()) return () => {};
  stdin.setRawMode(true).setEncoding('utf8');
  stdin.on('data', (keys: string) => {
    // In raw mode, the terminal sends no signal.
    if (keys.includes(CTRL_C)) process.kill(process.pid, 'SIGINT');
    // Pasted text is not a row of commands.
    else if (keys.length === 1) onKey(keys.toLowerCase());
  });
  // A terminal that has closed fails its reads, and its SIGHUP ends the run.
  stdin.on('error', () => {});
  return () => void stdin.setRawMode(false).pause();
}

/** The system stops such a job when it reads from the terminal. `ps` marks the others with a plus. */
function isBackgroundJob(): boolean {
  const { status, stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(process.pid)], { encoding: 'utf8' });
  return status === 0 && !stdout.includes('+');
}
