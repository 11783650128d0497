import { errorFields, type Level, type Logger, log } from '../support/logger.js';
import { stackOf } from '../support/stack.js';

type Fields = Readonly<Record<string, unknown>> | Error;

/** The consumer's logger, for one message alone. Each line has that message's key, attempt, type and ids. */
export class MessageLogger {
  readonly #logger: Logger | undefined;
  readonly #fields: () => object;

  constructor(logger: Logger | undefined, fields: () => object) {
    this.#logger = logger;
    this.#fields = fields;
  }

  debug(message: string, fields?: Fields): void {
    this.#log('debug', message, fields);
  }

  info(message: string, fields?: Fields): void {
    this.#log('info', message, fields);
  }

  warn(message: string, fields?: Fields): void {
    this.#log('warn', message, fields);
  }

  error(message: string, fields?: Fields): void {
    this.#log('error', message, fields);
  }

  /** A logger whose lines have these fields too. This one is not changed. */
  child(fields: Readonly<Record<string, unknown>>): MessageLogger {
    return new MessageLogger(this.#logger, () => ({ ...this.#fields(), ...fields }));
  }

  #log(level: Level, message: string, fields: Fields | undefined): void {
    const given = fields instanceof Error ? { ...errorFields(fields), stack: stackOf(fields) } : fields;
    log(this.#logger, level, { ...this.#fields(), ...given, message });
  }
}
