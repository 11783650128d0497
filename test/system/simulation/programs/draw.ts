import type { Random } from '../random.js';
import type { Job } from '../scenario.js';
import { DAY_MS, MINUTE_MS } from '../virtual-time.js';
import {
  type Call,
  type Catch,
  compensationOf,
  isGroup,
  type Part,
  type Program,
  partsIn,
  type Sql,
  type Step,
} from './program.js';

/** What the scenario lends to the drawing of one handler. */
export interface Drawing {
  readonly random: Random;
  /** The time that an invocation has for its handlers. */
  readonly workingMs: number;
  /** The shares of the time that a call is entitled to, of which its bank takes one. */
  readonly callShares: readonly number[];
  newId(prefix: string): string;
  /** Makes a step's job, and returns its id. */
  newJob(work: Job['work']): string;
  workOf(step: Step | Sql): Job['work'];
}

const STEP_WORK: readonly Job['work'][] = ['add', 'add', 'read-update', 'transfer', 'book', 'draw', 'fill'];

/** The leaves of a program. One that stands twice is drawn twice as often. */
const LEAVES: readonly ((drawing: Drawing) => Program)[] = [
  plainStep,
  plainStep,
  sqlStep,
  plainCall,
  plainCall,
  payout,
];

export function drawProgram(drawing: Drawing, leaves = LEAVES): Program {
  const { random } = drawing;
  const leaf = (): Program => random.pick(leaves)(drawing);
  const branch = (): Program => (random.chance(0.6) ? leaf() : { kind: 'series', of: [leaf(), leaf()] });
  const parallel = (): Program => ({ kind: 'parallel', of: random.several(2, 3, branch) });
  const limited = (): Program => ({ kind: 'parallel', of: random.several(3, 5, branch), limit: random.between(1, 3) });
  const limitedLate = (): Program => ({
    kind: 'parallel',
    of: random.several(2, 4, (): Program => ({ kind: 'series', of: [leaf(), leaf()] })),
    limit: random.between(1, 2),
    limitsLate: true,
  });
  const middle = random.pick([leaf, branch, parallel, limited, limitedLate]);
  return { kind: 'series', of: [...random.several(0, 1, leaf), middle(), ...random.several(0, 1, leaf)] };
}

/** A handler whose data is mostly in PostgreSQL. */
export function drawSqlProgram(drawing: Drawing): Program {
  if (drawing.random.chance(0.6)) return { kind: 'series', of: [sqlStep(drawing)] };
  return drawProgram(drawing, [sqlStep, sqlStep, plainStep]);
}

/** A handler that does little but pay. */
export function drawPayment(drawing: Drawing): Program {
  return { kind: 'series', of: [drawing.random.pick([plainCall, payout])(drawing)] };
}

/** The program after a developer has changed one of its parts. */
export function drawChange(drawing: Drawing, program: Program): Program {
  const { random } = drawing;
  const parts = partsIn(program);
  const part = random.pick(parts.filter((one) => !parts.some((other) => compensationOf(other) === one)));
  const rewrite = (change: (one: Part) => Program[]): Program => rewritten(program, change)[0] as Program;
  const replaceWith = (...others: Program[]): Program => rewrite((one) => (one === part ? others : [one]));

  const renamed = (): Program => {
    const id = part.kind === 'call' ? drawing.newId(part.kind) : drawing.newJob(drawing.workOf(part));
    return replaceWith({ ...part, id, replaces: part.id });
  };
  const added = (): Program => {
    const other = plainStep(drawing);
    // A handler that skips a payment and keeps its reservation has wrong books by its own fault.
    const wouldSkipPayment = part.kind === 'call' && part.reservedBy && other.catches?.next === 'commit';
    const catches = wouldSkipPayment ? { ...other.catches, next: 'carry on' as const } : other.catches;
    return replaceWith({ kind: 'series', of: random.shuffled([part, { ...other, catches }]) });
  };
  const dropped = (): Program => replaceWith();
  const madeACall = (): Program => replaceWith({ ...call(drawing), id: part.id });
  // The debit moves into the handler's own commit, so there is no reservation to release.
  const inlined = (): Program =>
    rewrite((one) => {
      if (one.kind !== 'call' || one.reservedBy !== part.id) return one === part ? [] : [one];
      return [{ ...one, reservedBy: undefined, catches: one.catches && { ...one.catches, next: 'carry on' } }];
    });

  if (parts.some((one) => one.kind === 'call' && one.reservedBy === part.id)) return random.pick([renamed, inlined])();
  if (part.kind === 'call') return random.pick([renamed, added, ...(part.reservedBy ? [] : [dropped])])();
  return random.pick([renamed, added, dropped, madeACall])();
}

function rewritten(program: Program, change: (part: Part) => Program[]): Program[] {
  return isGroup(program) ? [{ ...program, of: program.of.flatMap((one) => rewritten(one, change)) }] : change(program);
}

function step(drawing: Drawing, work: Job['work']): Step {
  return { kind: 'step', id: drawing.newJob(work) };
}

function plainStep(drawing: Drawing): Step {
  const work = drawing.random.pick(STEP_WORK);
  const isBounded = work === 'draw' || work === 'fill';
  return { ...step(drawing, work), catches: maybeCatch(drawing, isBounded ? 0.85 : 0.3, 'add') };
}

function sqlStep(drawing: Drawing): Sql {
  const id = drawing.newJob('mark');
  return { kind: 'sql', id, returns: drawing.random.chance(0.5), catches: maybeCatch(drawing, 0.3, 'add') };
}

function plainCall(drawing: Drawing): Call {
  return call(drawing, maybeCatch(drawing, 0.4, 'add'));
}

/** Reserve, pay, and release if the bank declines. */
function payout(drawing: Drawing): Program {
  const reserve = step(drawing, 'reserve');
  const pay = call(drawing, maybeCatch(drawing, 0.5, 'release'));
  return { kind: 'series', of: [reserve, { ...pay, reservedBy: reserve.id }] };
}

function maybeCatch(drawing: Drawing, chance: number, undo: Job['work']): Catch | undefined {
  const { random } = drawing;
  if (!random.chance(chance)) return undefined;
  const next = random.chance(0.5) ? step(drawing, undo) : random.pick(['carry on', 'commit'] as const);
  return { errors: random.pick(['answers', 'all']), next };
}

/** Its `ifUnknown` is true of its bank, and its bank answers within the time that the call is entitled to. */
function call({ random, newId, workingMs, callShares }: Drawing, catches?: Catch): Call {
  const ifUnknown = random.pick([
    'repeat',
    'repeat',
    'dead-letter',
    'look up',
    'look up',
    'left out',
    'left out',
  ] as const);
  const timeoutSeconds = random.chance(0.4) ? Math.floor((workingMs / 1000) * random.pick([0.3, 0.7])) : undefined;
  const bank = {
    keepsKeysMs: random.pick(ifUnknown === 'repeat' ? [DAY_MS, DAY_MS, Infinity] : [0, 0, DAY_MS]),
    showsAfterMs: random.pick([0, 25_000, 45_000, 5 * MINUTE_MS, 30 * MINUTE_MS]),
    takesMs: Math.ceil(random.pick(callShares) * (timeoutSeconds ? timeoutSeconds * 1000 : workingMs / 2)),
    mayDecline: random.chance(catches ? 0.8 : 0.2),
  };
  return { kind: 'call', id: newId('call'), ifUnknown, timeoutSeconds, bank, catches };
}
