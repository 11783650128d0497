import { appendFileSync, closeSync, fdatasyncSync, openSync } from 'node:fs';

/**
 * Gives `work` a new file that only its owner can read. Lines are on the disk when `write` returns,
 * and writing is synchronous so that a scan's workers cannot mix their lines.
 */
export async function withExportFile<T>(
  path: string,
  work: (write: (lines: readonly string[]) => void) => Promise<T>,
): Promise<T> {
  const file = create(path);
  try {
    return await work((lines) => {
      if (lines.length === 0) return;
      appendFileSync(file, `${lines.join('\n')}\n`);
      fdatasyncSync(file);
    });
  } finally {
    closeSync(file);
  }
}

function create(path: string): number {
  try {
    return openSync(path, 'ax', 0o600);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const why = code === 'EEXIST' ? 'it exists, and may hold the only copy of a message' : message;
    throw new Error(`Cannot create ${path}: ${why}. Choose another --output.`, { cause });
  }
}
