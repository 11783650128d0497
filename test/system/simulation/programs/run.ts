import pLimit from 'p-limit';
import { OnceError, RetryLater, type Transaction } from 'sqs-once';
import type { SqlTransaction } from 'sqs-once/postgres';
import { isAnswer, passingKindOf } from '../errors.js';
import type { Client } from '../postgres/pool.js';
import type { Process } from '../process.js';
import { booksOf } from '../resources.js';
import type { Body, Job } from '../scenario.js';
import { MINUTE_MS } from '../virtual-time.js';
import type { World } from '../world.js';
import { type Call, type Group, isGroup, type Part, type Program, type Sql, type Step } from './program.js';

/** One run of a handler, or of a producer's function. */
export interface HandlerRun {
  readonly world: World;
  readonly process: Process;
  readonly job: Job;
  readonly body: Body;
  readonly run: number;
  /** Aborted at a consumer's deadline. */
  readonly signal?: AbortSignal;
}

/** What a step or call gives its handler. `proof` is the run of the step that committed, or the bank's receipt. */
interface Result {
  readonly proof: number | string;
  readonly fields?: Body['fields'];
}

export interface Running extends HandlerRun {
  readonly tx: Transaction;
  /** Stages the work of a step's job, and resolves to the number of that run of the step. */
  stageStep(id: string, tx: Transaction): Promise<number>;
  stageSql(id: string, sql: Client, tx: SqlTransaction): Promise<number>;
}

/** A lookup that finds nothing is sure by itself if the bank shows payments this soon. */
const PROMPT_BANK_MS = 45_000;
/** No request leaves later than this after its call's start, even from an invocation that is stalled. */
const LONGEST_CALL_MS = 10 * MINUTE_MS;

const TAKE: { [Kind in Part['kind']]: (running: Running, part: Part & { kind: Kind }) => Promise<Result> } = {
  step: takeStep,
  sql: takeSql,
  call: takeCall,
};

/** Resolves to whether the series around it goes on. */
export async function runProgram(running: Running, program: Program): Promise<boolean> {
  if (!isGroup(program)) return runPart(running, program);
  if (program.limitsLate) {
    const limit = pLimit(program.limit as number);
    await Promise.all(
      program.of.map(async (branch) => {
        const [first, ...of] = (branch as Group).of;
        if (!first || (await runProgram(running, first)))
          await limit(() => runProgram(running, { kind: 'series', of }));
      }),
    );
  } else if (program.kind === 'parallel') {
    await pLimit(program.limit ?? Infinity).map(program.of, (branch) => runProgram(running, branch));
  } else {
    for (const next of program.of) if (!(await runProgram(running, next))) break;
  }
  return true;
}

async function runPart(running: Running, part: Part): Promise<boolean> {
  const { world, run } = running;
  const { id, kind, catches } = part;
  try {
    const { proof, fields } = await (TAKE[kind] as (running: Running, part: Part) => Promise<Result>)(running, part);
    world.record({ type: 'returned', job: id, run, kind, proof, fields });
    keepBooks(running, part, 'paid');
    return true;
  } catch (thrown) {
    const error = thrown as Error;
    const refused = isAnswer(error);
    world.record({ type: 'rejected', job: id, run, kind, error: error.message, isAnswer: refused });
    // If its dead letter cannot be sent, such a run has used an attempt.
    if (error instanceof OnceError && error.permanent) world.logbook.met(run, 'own');
    if (!catches || (catches.errors === 'answers' && !refused)) throw error;
    world.count(refused ? 'answer caught' : 'passing error caught');
    if (typeof catches.next === 'object') return runPart(running, catches.next);
    keepBooks(running, part, refused ? 'declined' : 'in doubt');
    return catches.next === 'carry on';
  }
}

/** The handler's own commit debits what no step has reserved, and refunds what none has released. */
function keepBooks({ tx, job, body }: Running, part: Part, outcome: 'paid' | 'declined' | 'in doubt'): void {
  if (part.kind !== 'call') return;
  const debited = (outcome === 'declined' ? 0 : body.amount) - (part.reservedBy ? body.amount : 0);
  if (debited !== 0) tx.add({ ...booksOf(job), Add: { debited } });
}

function takeStep(running: Running, step: Step): Promise<Result> {
  const stage = async (tx: Transaction): Promise<Result> => ({
    proof: await running.stageStep(step.id, tx),
    fields: running.body.fields,
  });
  return running.tx.step(step.id, noting(running, step, stage));
}

async function takeSql(running: Running, step: Sql): Promise<Result> {
  const { world, process, tx, body } = running;
  const result = await tx.sql(step.id, process.database, (sql, own) => {
    const stage = async (): Promise<Result | undefined> => {
      const proof = await running.stageSql(step.id, sql, own);
      return step.returns ? { proof, fields: body.fields } : undefined;
    };
    return noting(running, step, stage)(undefined);
  });
  return step.returns ? result : { proof: world.postgres.marks.get(step.id)?.[0] ?? 'not committed' };
}

function takeCall(running: Running, call: Call): Promise<Result> {
  const { world, process, body, tx } = running;
  const pay = async (context: { key: string; signal: AbortSignal }): Promise<Result> => ({
    proof: await world.bank.pay(process, call, body.amount, context),
  });
  const lookUp = async ({
    key,
    startedAt,
  }: {
    key: string;
    startedAt: Date;
  }): Promise<{ result: Result } | 'repeat'> => {
    const askedAt = Date.now();
    const proof = await world.bank.ask(process, key);
    if (proof) return { result: { proof } };
    const { showsAfterMs } = call.bank;
    const sureAt = showsAfterMs > PROMPT_BANK_MS ? Number(startedAt) + LONGEST_CALL_MS + showsAfterMs : 0;
    if (askedAt >= sureAt) return 'repeat';
    world.count('lookup put off for a slow bank');
    throw new RetryLater(Math.ceil((sureAt - askedAt) / 1000), 'The bank may yet show the payment');
  };
  const policies = { 'look up': noting(running, call, lookUp), 'left out': undefined };
  const ifUnknown = call.ifUnknown in policies ? Reflect.get(policies, call.ifUnknown) : call.ifUnknown;
  return tx.call(call.id, noting(running, call, pay), { ifUnknown, timeoutSeconds: call.timeoutSeconds });
}

/** Writes down each passing error that the user's own function throws. */
function noting<Input, Output>(
  { world, run }: Running,
  { id, kind }: Part,
  work: (input: Input) => Promise<Output>,
): (input: Input) => Promise<Output> {
  return (input) =>
    work(input).catch((error: Error) => {
      const passing = passingKindOf(error);
      if (passing) world.record({ type: 'threw', job: id, run, error: error.message });
      if (passing) world.logbook.met(run, passing === 'unmarked' && kind === 'call' ? "dependency's" : passing);
      throw error;
    });
}
