import type { NumberValue } from '../message/numbers.js';
import type { PublishOptions } from '../outbox/outgoing.js';

// biome-ignore lint/suspicious/noExplicitAny: as in the document client; `unknown` would refuse interfaces.
export type Values = Record<string, any>;

interface InTable {
  readonly TableName: string | undefined;
}

interface Conditional extends InTable {
  readonly ConditionExpression?: string;
  readonly ExpressionAttributeNames?: Record<string, string>;
  readonly ExpressionAttributeValues?: Values;
}

export interface GetInput extends InTable {
  readonly Key: Values | undefined;
}

export interface PutInput extends Conditional {
  readonly Item: Values | undefined;
}

export interface DeleteInput extends Conditional, GetInput {}

export interface UpdateInput extends DeleteInput {
  readonly UpdateExpression: string | undefined;
}

export interface CheckInput extends DeleteInput {
  readonly ConditionExpression: string | undefined;
}

/** Top-level attribute → number. A decimal string keeps all of DynamoDB's 38 digits; a fractional `number` has 15. */
type Numbers = Readonly<Record<string, number | bigint | NumberValue | string>>;

export interface AddInput extends GetInput {
  readonly Add: Numbers;
  /** The least that attributes of `Add` may be afterwards. A missing attribute starts at 0. */
  readonly Min?: Numbers;
  /** The most that attributes of `Add` may be afterwards. */
  readonly Max?: Numbers;
}

/** One action, as the document client takes it and as DynamoDB-Toolbox and ElectroDB build it. ElectroDB's types promise no field. */
export interface WriteEntry {
  readonly Put?: Partial<PutInput>;
  readonly Update?: Partial<UpdateInput>;
  readonly Delete?: Partial<DeleteInput>;
  readonly ConditionCheck?: Partial<CheckInput>;
}

export interface WriteOptions {
  /** What a false condition means for the message. Default `'retry'`, since events arrive out of order. */
  readonly onConditionFailed?: 'retry' | 'dead-letter';
}

/** Stages what commits together when the handler returns. Only `get` and `lock` do I/O. */
export interface Transaction {
  put(input: PutInput, options?: WriteOptions): void;
  update(input: UpdateInput, options?: WriteOptions): void;
  delete(input: DeleteInput, options?: WriteOptions): void;
  check(input: CheckInput, options?: WriteOptions): void;
  /** Options after the entries apply to each of them. */
  write(...entries: WriteEntry[] | [...WriteEntry[], WriteOptions]): void;
  /** Increments. Those of a batch on one item are summed into one write. A broken bound is a false condition. */
  add(input: AddInput, options?: WriteOptions): void;
  /** A consistent read that guards the commit: if what was looked at has changed by then, the handler runs again. */
  get<T extends object = Values>(input: GetInput): Promise<T | undefined>;
  /** Guards what the handler reads after it, such as a consistent query, against all that take this name. */
  lock(name: string | number | bigint): Promise<void>;
  /** Sent if and only if the transaction commits. A string goes as it is, anything else as JSON. */
  publish(destination: string, body: unknown, options?: PublishOptions): void;
}
