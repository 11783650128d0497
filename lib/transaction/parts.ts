import { AsyncLocalStorage } from 'node:async_hooks';
import type { Step } from '../store/items.js';
import { decodeResult } from '../store/results.js';
import { clip, isPermanent, OnceError, PermanentError, PutOff, RetryLater, toError } from '../support/errors.js';
import { invalidSetting } from '../support/settings.js';
import { sleep } from '../support/time.js';
import { makeCall } from './call.js';
import type { PartRunner } from './draft.js';
import { Handover } from './handover.js';
import type { Journal } from './journal.js';
import { type Ending, type HandlerRun, type Owner, type Part, sendOutboxOf } from './part.js';
import { Replay } from './replay.js';
import type { Workspace } from './run.js';
import { runStep } from './step.js';
import type { Call, CallOptions, Database, SqlOptions, SqlWork, Transaction } from './types.js';

const LONGEST_NAME = 100;
const LONGEST_REPLAY_WAIT_MS = 15_000;
const TICK_MS = 25;

// For a part whose handler has failed already. That error is the one to report.
const ABANDONED = new Error('The handler is over.');

const insideOf = new AsyncLocalStorage<Parts>();

/** The steps and calls of one run of a handler, and the rules that hold between them. */
export class Parts implements PartRunner, HandlerRun {
  readonly #overtakesAtStart: number;
  readonly #startedAt = Date.now();
  readonly #replay: Replay | undefined;
  readonly #handover: Handover;
  readonly #asked = new Set<string>();
  readonly #underWay = new Set<Promise<unknown>>();
  /** The answers that the handler has been given, and that are not final yet. */
  #answers: readonly Step[] = [];
  /** The first error that the handler has been given which may pass. */
  #passing: Error | undefined;
  #fatal: Error | undefined;
  #hasFinishedOne = false;
  #isAbandoned = false;
  #waiting = 0;

  constructor(
    readonly workspace: Workspace,
    private readonly journal: Journal,
    readonly owner: Owner,
    private readonly onLate: (problem: string) => Error,
  ) {
    this.#overtakesAtStart = journal.overtakes;
    this.#handover = new Handover(journal);
    this.#replay = journal.item && new Replay(journal.steps, journal.item.kept);
  }

  get isInside(): boolean {
    return this.#asked.size > 0 && insideOf.getStore() === this;
  }

  get fruitlessMs(): number {
    return this.#hasFinishedOne ? 0 : Date.now() - this.#startedAt;
  }

  step<T>(name: string, stage: (tx: Transaction) => T | Promise<T>): Promise<T> {
    return this.#ask('step', name, (part) => runStep(part, stage)) as Promise<T>;
  }

  call<T>(name: string, call: Call<T>, options: CallOptions<T>): Promise<T> {
    return this.#ask('call', name, (part) => makeCall(part, call, options)) as Promise<T>;
  }

  sql<Sql, T>(name: string, database: Database<Sql>, work: SqlWork<Sql, T>, options?: SqlOptions): Promise<T> {
    return this.#ask('sql', name, async (part) => {
      if (typeof database?.runStep === 'function') return database.runStep(part, work, options);
      throw invalidSetting(`tx.sql "${name}" needs a database from sqs-once/postgres, such as fromPg(pool).`);
    }) as Promise<T>;
  }

  late(problem: string): void {
    this.fail(this.onLate(problem));
  }

  fail(error: Error): Error {
    this.#fatal ??= error;
    return error;
  }

  throwIfFailed(): void {
    // What this run was told may no longer hold.
    if (this.journal.overtakes > this.#overtakesAtStart)
      throw new OnceError('Contended', 'Another copy of this message has got ahead of this one.');
    if (this.#fatal) throw this.#fatal;
  }

  /** `Promise.all` rejects at the first error, so a handler that catches it returns ahead of the others. */
  throwIfCutShort(): void {
    this.throwIfFailed();
    if (this.#passing) throw this.#passing;
  }

  close(): void {
    this.throwIfFailed();
    this.#replay?.throwIfPassedBy('commit');
  }

  async abandon(): Promise<void> {
    this.#isAbandoned = true;
    await Promise.allSettled(this.#underWay);
    await this.journal.flush();
  }

  inside<T>(work: () => T): T {
    return insideOf.run(this, work);
  }

  /** Gives the recorded ending of a step or call, or has `doPart` bring one about. */
  #ask(kind: Step['kind'], name: string, doPart: (part: Part) => Promise<Ending>): Promise<unknown> {
    const { tracing } = this.workspace.settings;
    const work = (): Promise<unknown> =>
      this.#endingOf(kind, name, doPart).then(
        (ending) => this.#handOver(kind, name, ending),
        (thrown) => Promise.reject(thrown === ABANDONED ? thrown : this.fail(toError(thrown))),
      );
    const asking = (tracing ? tracing.part(kind, name, work) : work()).finally(() => this.#underWay.delete(asking));
    this.#underWay.add(asking);
    this.#handover.expect(kind, name, asking);
    return asking;
  }

  async #endingOf(kind: Step['kind'], name: string, doPart: (part: Part) => Promise<Ending>): Promise<Ending> {
    const { journal, workspace, owner } = this;
    if (typeof name !== 'string' || name === '' || name.length > LONGEST_NAME) {
      throw new OnceError('InvalidTransaction', `tx.${kind} needs a name of 1 to ${LONGEST_NAME} characters.`);
    }
    if (this.#asked.has(name)) {
      throw new OnceError('InvalidTransaction', `The name "${name}" is used twice. Give each step and call its own.`);
    }
    this.#asked.add(name);
    this.throwIfFailed();

    const recorded = journal.find(name);
    this.#replay?.noteAsked(name, kind, recorded);
    const earlier = recorded?.kind === kind && recorded.state !== 'not-made' ? recorded : undefined;
    if (earlier?.state === 'threw') return { thrown: revivedError(earlier) };
    if (earlier?.state === 'done') {
      await sendOutboxOf(this, earlier);
      return { result: earlier.result as string };
    }

    // Nothing shows whether the handler has caught that error, or a limiter has merely started the next in line.
    if (this.#passing) throw this.#passing;
    const answers = this.#answers.filter((answer) => journal.find(answer.name)?.state !== 'threw');
    this.#answers = answers;
    if (this.#replay?.isAheadOfRecord(name)) await this.#waitForReplay(this.#replay, name);
    const entriesAhead = (): Step[] => [...answers, ...this.#skippedBy(name)];
    const part = { name, earlier, entriesAhead, workspace, journal, owner, run: this };
    const ending = await doPart(part).catch((error) => this.#afterTheOthers(error));
    this.#hasFinishedOne ||= 'result' in ending;
    return ending;
  }

  /** Otherwise the earlier code, after a rollback or beside the new, would make such a step in its old place, and so twice. */
  #skippedBy(name: string): Step[] {
    return (this.#replay?.skippedBy(name) ?? []).flatMap((other) => {
      const step = this.journal.find(other);
      return step?.state === 'not-made' && !step.isSkipped ? { ...step, isSkipped: true as const } : [];
    });
  }

  /**
   * A parallel branch may yet ask for the missing steps, and only time tells that from code that has changed. It counts
   * ticks in which no other part is at work, so that neither a slow call nor a stalled process uses that time up.
   */
  async #waitForReplay(replay: Replay, name: string): Promise<void> {
    const { stop } = this.workspace;
    let leftMs = Math.min(LONGEST_REPLAY_WAIT_MS, stop.totalMs / 2);
    this.#waiting++;
    try {
      while (replay.isAheadOfRecord(name)) {
        if (leftMs <= 0) replay.throwIfPassedBy(`begin "${name}"`);
        await sleep(TICK_MS);
        if (this.#waiting === this.#underWay.size) leftMs -= TICK_MS;
        if (this.#isAbandoned) throw ABANDONED;
        this.throwIfFailed();
        // The branch that failed may be the one that would have asked.
        if (this.#passing) throw this.#passing;
      }
    } finally {
      this.#waiting--;
    }
  }

  /** A part that is put off ends the run, but not before those beside it have used the turns that they are waiting for. */
  async #afterTheOthers(error: unknown): Promise<never> {
    this.#waiting++;
    while (error instanceof PutOff && this.#waiting < this.#underWay.size && !this.workspace.stop.passed)
      await sleep(TICK_MS);
    this.fail(toError(error));
    this.#waiting--;
    throw error;
  }

  async #handOver(kind: Step['kind'], name: string, ending: Ending): Promise<unknown> {
    const error = 'thrown' in ending && this.journal.find(name)?.state !== 'threw' && toError(ending.thrown);
    if (error && !isAnswer(error)) this.#passing ??= error;
    else {
      const rank = await this.#handover.turnOf(kind, name);
      // A handler that goes on after an answer may have acted on it, for example by releasing a reservation.
      if (error) this.#answers = [...this.#answers, { name, kind, state: 'threw', rank, error: storedAnswer(error) }];
    }
    if ('result' in ending) return decodeResult(ending.result);
    throw ending.thrown;
  }
}

/** A call that wraps a producer can throw other permanent errors, which leave open what it has done. */
function isAnswer(error: Error): boolean {
  return error instanceof PermanentError || (isPermanent(error) && error.name === 'ConditionFailed');
}

function storedAnswer({ name, message }: Error): Step['error'] {
  return { name: clip(String(name), 100), message: clip(String(message), 500), permanent: true };
}

/** Format 2 made any error final, so one that is not permanent may be on record too. */
function revivedError({ kind, error }: Step): Error {
  const { name, message, permanent, seconds } = error as NonNullable<Step['error']>;
  if (kind === 'step' && name === 'ConditionFailed') return new OnceError(name, message, { permanent });
  const plain = permanent ? new PermanentError(message) : new Error(message);
  return Object.assign(seconds === undefined ? plain : new RetryLater(seconds, message), { name });
}
