/** What a handler does before its own work: steps and calls, in series and side by side. */
export type Program = Part | Group;

export interface Group {
  readonly kind: 'series' | 'parallel';
  readonly of: readonly Program[];
  /** How many branches `p-limit` lets run at once. */
  readonly limit?: number;
  /** The first stage of each branch runs at once, and only the rest waits for the limiter. */
  readonly limitsLate?: boolean;
}

/** A new kind of part needs a type here, a way to draw it in `draw.ts`, and a way to take it in `run.ts`. */
export type Part = Step | Sql | Call;

interface Named {
  /** Also the name that the handler gives it. */
  readonly id: string;
  readonly catches?: Catch;
  /** The id that it had before it was renamed. */
  readonly replaces?: string;
}

/** Its work is the job of the same id. */
export interface Step extends Named {
  readonly kind: 'step';
}

/** It marks the job of the same id in PostgreSQL, and publishes what that job does. */
export interface Sql extends Named {
  readonly kind: 'sql';
  /** Without a result, the runtime's last statement can share a round trip with the COMMIT. */
  readonly returns: boolean;
}

/** It has a bank pay the amount in its message's body. */
export interface Call extends Named {
  readonly kind: 'call';
  readonly ifUnknown: 'repeat' | 'dead-letter' | 'look up' | 'left out';
  readonly timeoutSeconds?: number;
  readonly bank: BankTraits;
  /** The step ahead of it that debits the amount. Without one, the handler's own commit does. */
  readonly reservedBy?: string;
}

export interface BankTraits {
  /** How long it takes a key as an idempotency key. */
  readonly keepsKeysMs: number;
  /** How long a lookup fails to find a payment. */
  readonly showsAfterMs: number;
  /** The longest that it works on a request, unless a fault strikes. */
  readonly takesMs: number;
  readonly mayDecline: boolean;
}

export interface Catch {
  readonly errors: 'answers' | 'all';
  /** What comes next: a step that compensates, the rest of the series, or the commit without that rest. */
  readonly next: Step | 'carry on' | 'commit';
}

export function isGroup(program: Program): program is Group {
  return 'of' in program;
}

export function compensationOf({ catches }: Part): Step | undefined {
  return typeof catches?.next === 'object' ? catches.next : undefined;
}

export function hasLimiter(program: Program): boolean {
  return isGroup(program) && (program.limit !== undefined || program.of.some(hasLimiter));
}

/** With the steps that compensate. */
export function partsIn(program: Program): Part[] {
  return isGroup(program) ? program.of.flatMap(partsIn) : [program, compensationOf(program) ?? []].flat();
}
