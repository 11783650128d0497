import { writeUnits } from '../../../lib/tools/local/dynamodb/limits.js';
import { conditionHolds, type Expressions, type Item, updated } from './expressions.js';

/** A put, update, check, delete or read of one item. */
interface Action extends Expressions {
  readonly TableName: string;
  readonly Key?: Item;
  readonly Item?: Item;
}

interface BatchGet {
  readonly RequestItems: { readonly store: { readonly Keys: readonly Item[] } };
}

interface TransactWrite {
  readonly TransactItems: readonly Readonly<Record<string, Action>>[];
}

export type Balances = Record<string, number>;

const idOf = ({ TableName, Item, Key = Item }: Action): string => `${TableName}/${(Key?.pk ?? Key?.id)?.S}`;
const failure = (type: string, more: object): object => ({
  __type: `com.amazonaws.dynamodb.v20120810#${type}`,
  message: type,
  ...more,
});

/** Just enough DynamoDB for the benchmark's handlers, at almost no CPU. It bills what it does. */
export class StubDynamodb {
  counts = { transactions: 0, plainWrites: 0, writeUnits: 0, readUnits: 0, cancelled: 0, overdrafts: 0 };
  readonly #items = new Map<string, Item>();
  readonly #held = new Set<string>();

  constructor(opening: Balances = {}) {
    for (const [id, balance] of Object.entries(opening))
      this.#items.set(`accounts/${id}`, { id: { S: id }, balance: { N: String(balance) } });
  }

  get balances(): Balances {
    const accounts = [...this.#items.values()].filter(({ balance }) => balance);
    return Object.fromEntries(accounts.map(({ id, balance }) => [id?.S, Number(balance?.N)]));
  }

  PutItem(input: Action): object {
    return this.UpdateItem(input);
  }

  UpdateItem(input: Action): object {
    const [before, after] = this.#change(input);
    this.counts.plainWrites++;
    this.counts.writeUnits += writeUnits(before, after);
    if (!conditionHolds(input, before)) return failure('ConditionalCheckFailedException', { Item: before });
    this.#write(input, after);
    return 'ReturnValues' in input ? { Attributes: after } : {};
  }

  DeleteItem(input: Action): object {
    this.counts.plainWrites++;
    this.counts.writeUnits += writeUnits(this.#items.get(idOf(input)));
    this.#items.delete(idOf(input));
    return {};
  }

  GetItem(input: Action): { Item?: Item } {
    this.counts.readUnits++;
    return { Item: this.#items.get(idOf(input)) };
  }

  BatchGetItem({ RequestItems: { store } }: BatchGet): object {
    return {
      Responses: { store: store.Keys.map((Key) => this.GetItem({ TableName: 'store', Key }).Item).filter(Boolean) },
    };
  }

  DescribeTable(): object {
    return { Table: { KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }] } };
  }

  /** It holds its items until `latency` is over. One that is cancelled is billed too. */
  async TransactWriteItems({ TransactItems }: TransactWrite, latency: Promise<unknown>): Promise<object> {
    const actions = TransactItems.flatMap((entry) => Object.values(entry));
    const changes = actions.map((action) => this.#change(action));
    this.counts.transactions++;
    for (const versions of changes) this.counts.writeUnits += 2 * writeUnits(...versions);
    const CancellationReasons = actions.map((action, at) => {
      if (this.#held.has(idOf(action))) return { Code: 'TransactionConflict' };
      const before = changes[at]?.[0];
      return conditionHolds(action, before) ? { Code: 'None' } : { Code: 'ConditionalCheckFailed', Item: before };
    });
    if (CancellationReasons.some(({ Code }) => Code !== 'None')) {
      this.counts.cancelled++;
      return failure('TransactionCanceledException', { CancellationReasons });
    }
    for (const action of actions) this.#held.add(idOf(action));
    await latency;
    actions.forEach((action, at) => {
      this.#write(action, changes[at]?.[1]);
      this.#held.delete(idOf(action));
    });
    return {};
  }

  /** The item as it is and as it would be. A check leaves no new version. */
  #change(action: Action): [Item | undefined, Item | undefined] {
    const before = this.#items.get(idOf(action));
    return [before, action.UpdateExpression ? updated(action, { ...action.Key, ...before }) : action.Item];
  }

  #write(action: Action, after: Item | undefined): void {
    if (!after) return;
    // An entry that enters or leaves the index of unsent messages.
    if (this.#items.get(idOf(action))?.dueAt?.N !== after.dueAt?.N) this.counts.writeUnits++;
    if (Number(after.balance?.N) < 0) this.counts.overdrafts++;
    this.#items.set(idOf(action), after);
  }
}
