import { hash } from 'node:crypto';
import { type FSWatcher, readdirSync, readFileSync, statSync, watch } from 'node:fs';
import { basename, join } from 'node:path';

const SKIPPED = /^(\..*|node_modules|cdk\.out|coverage|__pycache__)$/;
/** Editors' scratch files, and what commands write while dev runs. */
const NO_SOURCE = /^[.#]|~$|^\d+$|\.(log|out|jsonl|md|tmp|sw.|bak|tsbuildinfo|map)$/i;
// An editor or a checkout writes in several steps.
const QUIET_MS = 60;

/** Tells of files whose content has changed. Node's recursive watch would walk all of node_modules on Linux. */
export class Watcher {
  readonly #watchers = new Map<string, FSWatcher>();
  /** A build step writes the same files again at each synthesis, which must not start the next one. */
  readonly #digests = new Map<string, string>();
  readonly #touched = new Set<string>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly onChange: (files: string[]) => void,
    private readonly onError: (error: Error) => void,
  ) {}

  /** Watches the directory and those below it. Files that were written after `since` count as changed. */
  add(directory: string, since: number): void {
    if (this.#watchers.has(directory) || directory.includes('node_modules')) return;
    try {
      const watcher = watch(directory, (_event, name) => this.#notice(directory, name));
      this.#watchers.set(
        directory,
        watcher.on('error', () => this.#forget(directory)),
      );
      for (const entry of readdirSync(directory, { withFileTypes: true })) {
        const path = join(directory, entry.name);
        if (entry.isDirectory() && !SKIPPED.test(entry.name)) this.add(path, since);
        if (entry.isFile() && Math.floor(statSync(path).mtimeMs) > since) this.#touch(path);
      }
    } catch (error) {
      if (!['ENOENT', 'EACCES'].includes(Object(error).code)) this.onError(error as Error);
    }
  }

  stop(): void {
    clearTimeout(this.#timer);
    for (const watcher of this.#watchers.values()) watcher.close();
  }

  #notice(directory: string, name: string | null): void {
    if (!name || SKIPPED.test(name)) return;
    const path = join(directory, name);
    // A directory that was removed and made again is another one to the system.
    this.#forget(path);
    if (isDirectory(path)) this.add(path, 0);
    else this.#touch(path);
  }

  #forget(directory: string): void {
    for (const [path, watcher] of this.#watchers) {
      if (!join(path, '/').startsWith(join(directory, '/'))) continue;
      watcher.close();
      this.#watchers.delete(path);
    }
  }

  #touch(file: string): void {
    if (NO_SOURCE.test(basename(file))) return;
    this.#touched.add(file);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#flush(), QUIET_MS);
  }

  #flush(): void {
    const changed = [...this.#touched].filter((file) => {
      const [before, now] = [this.#digests.get(file), digestOf(file)];
      this.#digests.set(file, now);
      return now !== before;
    });
    this.#touched.clear();
    if (changed.length > 0) this.onChange(changed);
  }
}

function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function digestOf(file: string): string {
  try {
    return statSync(file).isFile() ? hash('sha1', readFileSync(file)) : 'no file';
  } catch {
    return 'no file';
  }
}
