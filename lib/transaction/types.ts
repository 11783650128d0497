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

export interface AddInput extends GetInput {
  /** Top-level attribute → amount. A decimal string keeps all of DynamoDB's 38 digits. */
  readonly Add: Readonly<Record<string, number | bigint | NumberValue | string>>;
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

/** Stages what commits together when the handler returns. Only `get` does I/O. */
export interface Transaction {
  put(input: PutInput, options?: WriteOptions): void;
  update(input: UpdateInput, options?: WriteOptions): void;
  delete(input: DeleteInput, options?: WriteOptions): void;
  check(input: CheckInput, options?: WriteOptions): void;
  /** Options after the entries apply to each of them. */
  write(...entries: WriteEntry[] | [...WriteEntry[], WriteOptions]): void;
  /** Unconditional increments. Those of a batch on one item are summed into one write. */
  add(input: AddInput): void;
  /** A consistent read that guards the commit: if what was read has changed by then, the handler runs again. */
  get<T extends object = Values>(input: GetInput): Promise<T | undefined>;
  /** Sent if and only if the transaction commits. A string goes as it is, anything else as JSON. */
  publish(destination: string, body: unknown, options?: PublishOptions): void;
}
