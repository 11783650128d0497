import type { ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { failure, timedOut } from '../local/lambda/context.js';
import { CLOCK_OFFSET, type Invocation, type RuntimeMessage } from './child/protocol.js';
import type { Session } from './session.js';

export interface SandboxSettings {
  readonly name: string;
  readonly directory: string;
  readonly environment: NodeJS.ProcessEnv;
}

// Lambda allows 10 seconds. A laptop may be busy with much else.
const LOAD_SECONDS = 60;

/** One process of a function. It is of no further use once it has ended. */
export class Sandbox {
  ended = false;
  readonly #session: Session;
  readonly #child: ChildProcess;
  readonly #loaded: Promise<string>;
  #waiting: { resolve(payload: string): void; reject(error: Error): void } | undefined;

  constructor(session: Session, { name: source, directory, environment }: SandboxSettings) {
    const { processes, report } = session;
    this.#session = session;
    this.#child = processes.spawn(process.execPath, [processes.program('runtime.mjs')], {
      cwd: directory,
      env: { ...environment, [CLOCK_OFFSET]: String(this.#clockOffset()) },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      createInterface(stream as Readable).on('line', (line) => report({ type: 'log', source, line }));
    }
    this.#child.on('message', (message: RuntimeMessage) => {
      if (message.type === 'outcome') report({ type: 'outcome', source, outcome: message.outcome });
      if (message.type === 'late-staging')
        report({ type: 'failed', source, error: failure('LateStaging', message.message) });
      if (message.type === 'done') this.#waiting?.resolve(message.payload);
      if (message.type === 'error')
        this.#waiting?.reject(Object.assign(failure(message.name, message.message), { remoteStack: message.stack }));
    });
    this.#child.on('error', (error) => this.#end(error));
    this.#child.on('exit', (status, signal) =>
      this.#end(failure('Runtime.ExitError', `The process ended with ${signal ?? `status ${status}`}`)),
    );
    this.#loaded = this.#answer(LOAD_SECONDS).catch((error) => {
      this.#end(error);
      throw error;
    });
  }

  /** Resolves to the response as JSON text. As on Lambda, loading the code takes nothing from the timeout. */
  async invoke({ event, context }: Pick<Invocation, 'event' | 'context'>, timeoutSeconds: number): Promise<string> {
    await this.#loaded;
    const clockOffset = this.#clockOffset();
    const deadline = Date.now() + timeoutSeconds * 1000;
    this.#child.send({ event, context, deadline, clockOffset } satisfies Invocation);
    return this.#answer(timeoutSeconds);
  }

  kill(): void {
    this.#end(failure('Runtime.ExitError', 'The process ended with SIGKILL'));
  }

  #clockOffset(): number {
    return this.#session.aws.clock.now() - Date.now();
  }

  #answer(seconds: number): Promise<string> {
    const timer = setTimeout(() => this.#end(timedOut(seconds)), seconds * 1000);
    return new Promise<string>((resolve, reject) => {
      this.#waiting = { resolve, reject };
    }).finally(() => clearTimeout(timer));
  }

  #end(error: Error): void {
    this.ended = true;
    this.#session.processes.kill(this.#child);
    this.#waiting?.reject(error);
  }
}
