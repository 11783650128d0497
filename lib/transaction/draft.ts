import { type DynamoDBClient, GetItemCommand } from '@aws-sdk/client-dynamodb';
import type { Publications } from '../outbox/publications.js';
import type { Item } from '../store/items.js';
import { OnceError } from '../support/errors.js';
import type { StagedWrite } from './actions.js';
import { type Read, watchedItem } from './guard.js';
import { itemId } from './item-id.js';
import type { ReadTurns } from './read-turns.js';
import { kindsOf, stageAdd, stageRead, stageWrite } from './staging.js';
import type { GetInput, Transaction, WriteEntry, WriteOptions } from './types.js';

interface DraftSettings {
  readonly dynamodb: DynamoDBClient;
  readonly publications: Publications;
  readonly turns: ReadTurns;
  /** How long a handler that is still running keeps other readers of an item waiting. */
  readonly patienceMs: number;
}

/** What one run of a handler has staged and read. */
export class Draft {
  readonly writes: StagedWrite[] = [];
  readonly reads = new Map<string, Read>();
  readonly #settings: DraftSettings;
  readonly #reading = new Map<string, Promise<Read>>();
  readonly #turnEnds: (() => void)[] = [];
  readonly #timers: NodeJS.Timeout[] = [];
  #open = true;

  readonly tx: Transaction = {
    put: (Put, options) => this.#write('tx.put', { Put }, options),
    update: (Update, options) => this.#write('tx.update', { Update }, options),
    delete: (Delete, options) => this.#write('tx.delete', { Delete }, options),
    check: (ConditionCheck, options) => this.#write('tx.check', { ConditionCheck }, options),
    write: (...entries) => {
      const last = entries.at(-1);
      const options = last && 'onConditionFailed' in last && kindsOf(last).length === 0 ? entries.pop() : undefined;
      for (const entry of entries) this.#write('tx.write', entry as WriteEntry, options as WriteOptions | undefined);
    },
    add: (input) => {
      this.writes.push(stageAdd(this.#nextCall('tx.add'), input));
    },
    get: async <T>(input: GetInput) => watchedItem(await this.#read(input)) as T | undefined,
    publish: (destination, body, options = {}) => {
      this.#assertOpen('tx.publish');
      this.#settings.publications.add(destination, body, options);
    },
  };

  constructor(settings: DraftSettings) {
    this.#settings = settings;
  }

  /** The handler has returned. Its turns now last until the commit is over. */
  close(): void {
    this.#open = false;
    for (const timer of this.#timers) clearTimeout(timer);
  }

  /** With a read still under way, the writes that depend on it would be missing from the commit. */
  assertComplete(): void {
    if (this.#reading.size === this.reads.size) return;
    throw new OnceError('InvalidTransaction', 'The handler returned during a tx.get. Is an await missing?');
  }

  release(): void {
    this.close();
    for (const endTurn of this.#turnEnds) endTurn();
  }

  #assertOpen(call: string): void {
    if (this.#open) return;
    throw new OnceError(
      'InvalidTransaction',
      `${call} was called after its handler had returned. Is an await missing?`,
    );
  }

  #nextCall(call: string): string {
    this.#assertOpen(call);
    return `${call} (write ${this.writes.length + 1})`;
  }

  #write(call: string, entry: WriteEntry, options: WriteOptions | undefined): void {
    this.writes.push(stageWrite(this.#nextCall(call), entry, options));
  }

  /** A second read of an item sees what the first saw. */
  #read(input: GetInput): Promise<Read> {
    this.#assertOpen('tx.get');
    const check = stageRead(input);
    const item = itemId(check.input.TableName, check.input.Key as Item);
    const reading = this.#reading.get(item) ?? this.#readInTurn(item, check);
    this.#reading.set(item, reading);
    return reading;
  }

  async #readInTurn(item: string, check: StagedWrite): Promise<Read> {
    const { dynamodb, turns, patienceMs } = this.#settings;
    const { TableName, Key } = check.input;
    const endTurn = await turns.take(item);
    this.#turnEnds.push(endTurn);
    try {
      this.#assertOpen('tx.get');
      const { Item: found } = await dynamodb.send(new GetItemCommand({ TableName, Key, ConsistentRead: true }));
      const read: Read = { check, found, missed: new Set() };
      if (this.#open) this.reads.set(item, read);
      return read;
    } catch (error) {
      this.#reading.delete(item);
      throw error;
    } finally {
      // The time limit also parts two handlers that each wait for the other's item.
      if (this.#open && this.reads.has(item)) this.#timers.push(setTimeout(endTurn, patienceMs));
      else endTurn();
    }
  }
}
