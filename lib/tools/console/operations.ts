import { SQSClient } from '@aws-sdk/client-sqs';
import pLimit, { type LimitFunction } from 'p-limit';
import { isFifo } from '../../message/limits.js';
import type { Outbox } from '../../outbox/dispatch.js';
import { confirmedSelection } from '../operations/browse.js';
import { type CommitState, commitStateOf } from '../operations/committed.js';
import { explain } from '../operations/explain.js';
import { describePending, type Pending, pendingPages } from '../operations/pending.js';
import { readQueue } from '../operations/queue.js';
import { redrive } from '../operations/redrive.js';
import { decideRecord, openOutbox, retryRecord } from '../operations/repairs.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import { leftovers, type Remark, Tally } from '../operations/tally.js';
import { type ClientConfig, type Consumer, sdkConfig, type Target } from '../operations/target.js';
import { listLetters } from './listing.js';
import type { ConsumerStatus, Listing, Overview, PendingListing, RedriveReport, RedriveRequest } from './protocol.js';

export interface Scope {
  /** As the stack outputs describe them. */
  readonly consumers: readonly Consumer[];
  /** The message stores' table names, beside the consumers' own. */
  readonly stores?: readonly string[];
  readonly clientConfig: ClientConfig;
  readonly ignoreRedrivePolicy?: boolean;
}

const MOST_PENDING = 200;

/** What the page can do, to the consumers and stores that the console was started with and to no others. */
export class Operations {
  readonly #sqs: SQSClient;
  readonly #outboxes: Map<string, Outbox>;
  /** Two scans of one queue would hide its messages from each other. */
  readonly #turns = new Map<string, LimitFunction>();

  constructor(private readonly scope: Scope) {
    const { consumers, stores = [], clientConfig } = scope;
    const twin = consumers.find(({ name }, index) => consumers.findIndex((other) => other.name === name) < index);
    if (twin) throw new Error(`Two consumers are named ${twin.name}. Start a console for each stack.`);
    const tableNames = new Set([...stores, ...consumers.flatMap(({ tableName }) => tableName ?? [])]);
    this.#sqs = new SQSClient(sdkConfig(clientConfig));
    this.#outboxes = new Map([...tableNames].map((name) => [name, openOutbox(clientConfig, name)]));
  }

  async overview(): Promise<Overview> {
    const { consumers, clientConfig } = this.scope;
    return {
      where: clientConfig.endpoint ?? (await this.#sqs.config.region()),
      consumers: await Promise.all(consumers.map((consumer) => this.#status(consumer))),
    };
  }

  letters(consumer: string, selection: Selection, options: ScanOptions): Promise<Listing> {
    return this.#inTurn(consumer, (target) => listLetters(target, selection, options));
  }

  commitState(consumer: string, claim: Parameters<typeof commitStateOf>[1]): Promise<CommitState> {
    return commitStateOf(this.#target(consumer), claim);
  }

  redrive(consumer: string, { selection, ...request }: RedriveRequest, options: ScanOptions): Promise<RedriveReport> {
    if (request.body !== undefined && selection.ids?.length !== 1) throw new Error('A new body is for one message.');
    return this.#inTurn(consumer, async (target) => {
      const tally = new Tally();
      const ids: string[] = [];
      const result = await redrive(target, selection, {
        ...request,
        ...options,
        onVerdict(verdict) {
          tally.add(verdict);
          if (request.dryRun) ids.push(verdict.id);
        },
      });
      return {
        moving: tally.moving,
        remarks: [...tally.remarks(), ...leftovers(result)],
        confirmed: request.dryRun ? confirmedSelection(selection, result, ids) : undefined,
      };
    });
  }

  async pending(): Promise<PendingListing> {
    const records: Pending[] = [];
    const remarks: Remark[] = [];
    for (const { store } of this.#outboxes.values()) {
      // Each state has its own room, so that a flood of unsent records hides no parked one.
      const counts = { unsent: 0, prepared: 0, parked: 0 };
      for await (const page of pendingPages(store, (error) => remarks.push({ text: error.message, problem: true }))) {
        const described = page.map((record) => describePending(store, record));
        records.push(...described.filter(({ state }) => ++counts[state] <= MOST_PENDING));
      }
      for (const [state, count] of Object.entries(counts).filter(([, count]) => count > MOST_PENDING)) {
        const text = `${MOST_PENDING} of ${count} ${state} records are shown. The command line lists them all.`;
        remarks.push({ text, problem: false });
      }
    }
    return { records: records.sort((a, b) => a.createdAt.localeCompare(b.createdAt)), remarks };
  }

  async repair(table: string, record: string, action: 'retry' | 'commit' | 'rollback'): Promise<string> {
    const outbox = this.#outboxes.get(table);
    if (!outbox) throw new Error(`This console was not started with the store ${table}.`);
    if (action !== 'retry') return decideRecord(outbox, record, action);
    return (await retryRecord(outbox, record)) ? 'Sent.' : 'It had been sent meanwhile.';
  }

  async #status({ name, queueUrl, deadLetterQueueUrl }: Consumer): Promise<ConsumerStatus> {
    const fifo = isFifo(deadLetterQueueUrl);
    try {
      const [dead, queued] = await Promise.all(
        [deadLetterQueueUrl, queueUrl].map(async (url) => (url ? (await readQueue(this.#sqs, url)).depth : undefined)),
      );
      return { name, fifo, dead, queued };
    } catch (error) {
      return { name, fifo, error: explain(error) };
    }
  }

  #target(name: string): Target {
    const { consumers, ignoreRedrivePolicy } = this.scope;
    const consumer = consumers.find((known) => known.name === name);
    if (!consumer) throw new Error(`This console was not started with the consumer ${name}.`);
    return {
      sqs: this.#sqs,
      consumer,
      store: this.#outboxes.get(consumer.tableName ?? '')?.store,
      ignoreRedrivePolicy,
    };
  }

  #inTurn<T>(name: string, work: (target: Target) => Promise<T>): Promise<T> {
    const target = this.#target(name);
    const url = target.consumer.deadLetterQueueUrl;
    const turns = this.#turns.get(url) ?? pLimit(1);
    this.#turns.set(url, turns);
    return turns(work, target);
  }
}
