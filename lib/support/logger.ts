import { clip } from './errors.js';

export interface LogEntry {
  readonly message: string;
  readonly [field: string]: unknown;
}

/** One object a call, which Powertools' logger and pino both take. */
export interface Logger {
  warn(entry: LogEntry): void;
  error(entry: LogEntry): void;
}

/** Not `console.log`, which Lambda wraps in text or JSON of its own. */
export function writeJsonLine(value: object): void {
  process.stdout.write(`${JSON.stringify(value)}\n`);
}

export function log(logger: Logger | undefined, level: keyof Logger, entry: LogEntry): void {
  try {
    if (logger) logger[level](entry);
    else writeJsonLine({ level: level.toUpperCase(), ...entry });
  } catch {
    // A broken logger must not change what becomes of a message.
  }
}

export function errorFields(error: Error): { errorName: string; errorMessage: string } {
  return { errorName: String(error.name), errorMessage: clip(String(error.message), 1000) };
}
