import type { TransactWriteItem } from '@aws-sdk/client-dynamodb';
import type Big from 'big.js';
import { itemBytes } from '../store/item-size.js';
import type { Item } from '../store/items.js';

export type ActionKind = keyof TransactWriteItem;

/** The fields of DynamoDB's four actions, marshalled. */
export interface ActionInput {
  readonly TableName: string;
  readonly Item?: Item;
  readonly Key?: Item;
  readonly UpdateExpression?: string;
  readonly ConditionExpression?: string;
  readonly ExpressionAttributeNames?: Record<string, string>;
  readonly ExpressionAttributeValues?: Item;
  readonly ReturnValuesOnConditionCheckFailure?: 'ALL_OLD';
}

type Amounts = ReadonlyMap<string, Big>;

export interface StagedWrite {
  readonly kind: ActionKind;
  readonly input: ActionInput;
  /** The write in the user's terms, for errors. It quotes no value. */
  readonly label: string;
  readonly deadLetterIfFalse?: boolean;
  /** Set while the write is nothing but increments, which other messages may join. */
  readonly amounts?: Amounts;
}

export interface Action extends StagedWrite {
  readonly item: string;
  readonly bytes: number;
  /** For a guarded write: does the item that failed its condition differ from what was read? */
  readonly isStale?: (stored: Item | undefined) => boolean;
}

export const MAX_ACTIONS = 100;
export const MAX_TRANSACTION_BYTES = 4 * 1024 * 1024;
export const MAX_EXPRESSION_BYTES = 4096;
/** As many as fit in one update expression, with room to spare. */
export const MAX_SUMMED_ATTRIBUTES = 250;

export function inputBytes(input: ActionInput): number {
  const {
    Item,
    Key,
    ExpressionAttributeValues,
    ExpressionAttributeNames = {},
    UpdateExpression,
    ConditionExpression,
  } = input;
  const text = `${UpdateExpression ?? ''}${ConditionExpression ?? ''}${JSON.stringify(ExpressionAttributeNames)}`;
  return itemBytes(Item ?? Key ?? {}) + itemBytes(ExpressionAttributeValues ?? {}) + Buffer.byteLength(text);
}

export function incrementsInput({ TableName, Key }: ActionInput, amounts: Amounts): ActionInput {
  const entries = [...amounts];
  return {
    TableName,
    Key,
    UpdateExpression: `ADD ${entries.map((_, at) => `#a${at} :a${at}`).join(', ')}`,
    ExpressionAttributeNames: Object.fromEntries(entries.map(([name], at) => [`#a${at}`, name])),
    ExpressionAttributeValues: Object.fromEntries(
      entries.map(([, amount], at) => [`:a${at}`, { N: amount.toString() }]),
    ),
  };
}

/** One write that does what all these increments on one item do. */
export function sumOf(writes: readonly [StagedWrite, ...StagedWrite[]]): StagedWrite {
  const amounts = new Map<string, Big>();
  for (const write of writes) {
    for (const [name, amount] of write.amounts ?? []) amounts.set(name, amounts.get(name)?.plus(amount) ?? amount);
  }
  return { ...writes[0], amounts, input: incrementsInput(writes[0].input, amounts) };
}
