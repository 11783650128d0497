import { type DynamoDBClient, GetItemCommand } from '@aws-sdk/client-dynamodb';
import type { Publications } from '../outbox/publications.js';
import type { Item } from '../store/items.js';
import { OnceError, toError } from '../support/errors.js';
import type { StagedWrite } from './actions.js';
import { type Read, watchedItem } from './guard.js';
import { itemId } from './item-id.js';
import type { ReadTurns } from './read-turns.js';
import { withoutQuotes } from './reply.js';
import { kindsOf, stageAdd, stageRead, stageWrite } from './staging.js';
import type { GetInput, Transaction, WriteEntry, WriteOptions } from './types.js';

interface DraftSettings {
  readonly dynamodb: DynamoDBClient;
  readonly publications: Publications;
  readonly turns: ReadTurns;
  /** How long a handler that is still running keeps other readers of an item waiting. */
  readonly patienceMs: number;
  readonly onLate: (error: OnceError) => void;
}

/** What one run of a handler has staged and read. */
export class Draft {
  readonly writes: StagedWrite[] = [];
  readonly reads = new Map<string, Read>();
  readonly #settings: DraftSettings;
  readonly #reading = new Map<string, Promise<Read>>();
  readonly #turnEnds: (() => void)[] = [];
  readonly #timers: NodeJS.Timeout[] = [];
  /** A handler is abandoned if it threw, or if the deadline cut it off. */
  #state: 'running' | 'returned' | 'abandoned' = 'running';
  #underWay = 0;

  readonly tx: Transaction = {
    put: (Put, options) => this.#write('tx.put', { Put }, options),
    update: (Update, options) => this.#write('tx.update', { Update }, options),
    delete: (Delete, options) => this.#write('tx.delete', { Delete }, options),
    check: (ConditionCheck, options) => this.#write('tx.check', { ConditionCheck }, options),
    write: (...entries) => {
      if (!this.#accepts('tx.write')) return;
      const last = entries.at(-1);
      const options = last && 'onConditionFailed' in last && kindsOf(last).length === 0 ? entries.pop() : undefined;
      for (const entry of entries) this.#write('tx.write', entry as WriteEntry, options as WriteOptions | undefined);
    },
    add: (input) => {
      if (this.#accepts('tx.add')) this.writes.push(stageAdd(this.#numbered('tx.add'), input));
    },
    get: <T>(input: GetInput) =>
      this.#whileRunning('tx.get', async () => watchedItem(await this.#read(input)) as T | undefined),
    publish: (destination, body, options = {}) => {
      if (this.#accepts('tx.publish')) this.#settings.publications.add(destination, body, options);
    },
  };

  constructor(settings: DraftSettings) {
    this.#settings = settings;
  }

  /** The handler has returned. Its turns now last until the commit is over. */
  close(): void {
    this.#state = 'returned';
    for (const timer of this.#timers) clearTimeout(timer);
    // The writes that depend on an unfinished read would be missing from the commit.
    if (this.#underWay > 0) this.#late('The handler returned during a tx.get.');
  }

  release(): void {
    if (this.#open) this.#state = 'abandoned';
    for (const timer of this.#timers) clearTimeout(timer);
    for (const endTurn of this.#turnEnds) endTurn();
  }

  get #open(): boolean {
    return this.#state === 'running';
  }

  /** Nothing awaits a call that outlives its handler, so an error thrown to it would end the process. */
  #accepts(call: string): boolean {
    if (this.#state === 'returned') this.#late(`${call} was called after its handler had returned.`);
    return this.#open;
  }

  #late(problem: string): void {
    this.#settings.onLate(new OnceError('InvalidTransaction', `${problem} Is an await missing?`));
  }

  /** Settles as `work` does, or never if the handler is over by then. */
  #whileRunning<T>(call: string, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      if (!this.#accepts(call)) return;
      this.#underWay++;
      const result = work();
      const settle = (): void => {
        this.#underWay--;
        if (this.#open) resolve(result);
      };
      result.then(settle, settle);
    });
  }

  #numbered(call: string): string {
    return `${call} (write ${this.writes.length + 1})`;
  }

  #write(call: string, entry: WriteEntry, options: WriteOptions | undefined): void {
    if (this.#accepts(call)) this.writes.push(stageWrite(this.#numbered(call), entry, options));
  }

  /** A second read of an item sees what the first saw. */
  #read(input: GetInput): Promise<Read> {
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
      if (!this.#open) throw new Error('The handler is over.');
      const { Item: found } = await dynamodb.send(new GetItemCommand({ TableName, Key, ConsistentRead: true }));
      const read: Read = { check, found, missed: new Set() };
      if (this.#open) this.reads.set(item, read);
      return read;
    } catch (error) {
      this.#reading.delete(item);
      throw withoutQuotes(toError(error), check.label);
    } finally {
      // The time limit also parts two handlers that each wait for the other's item.
      if (this.#open && this.reads.has(item)) this.#timers.push(setTimeout(endTurn, patienceMs));
      else endTurn();
    }
  }
}
