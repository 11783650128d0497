import { resolve } from 'node:path';
import { SQSClient } from '@aws-sdk/client-sqs';
import pLimit, { type LimitFunction } from 'p-limit';
import { isFifo } from '../../message/limits.js';
import type { Pointer } from '../../message/payloads.js';
import type { Outbox } from '../../outbox/dispatch.js';
import {
  type Allowances,
  type ClientConfig,
  type Consumer,
  type DlqAccess,
  dlqAccess,
  sdkConfig,
} from '../operations/access.js';
import { settle, settlementOf } from '../operations/calls.js';
import { type Commit, commitOf, type KeyClaim, placeOf } from '../operations/committed.js';
import { exportFileName, withExportFile } from '../operations/export-file.js';
import { type Decision, decideHalf } from '../operations/half.js';
import { outageOf } from '../operations/outage.js';
import { retryItem } from '../operations/outbox.js';
import { readPayload } from '../operations/payload.js';
import { openOutbox, type Pending, pendingPages } from '../operations/pending.js';
import { OperationError } from '../operations/problems.js';
import { readQueue } from '../operations/queue.js';
import { previewRedrive, redrive, type Verdict } from '../operations/redrive.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import { leftovers, type Remark, Tally } from '../operations/tally.js';
import { listLetters } from './listing.js';
import type { ConsumerStatus, Listing, Overview, PendingListing, RedriveReport, RedriveRequest } from './protocol.js';
import { explain, REMEDIES } from './remedies.js';

export interface Scope extends Allowances {
  /** As the stack outputs describe them. */
  readonly consumers: readonly Consumer[];
  /** The message stores' table names, beside the consumers' own. */
  readonly stores?: readonly string[];
  readonly clientConfig: ClientConfig;
  /** Where copies of dead letters are saved. Default: the working directory. */
  readonly directory?: string;
}

const MOST_PENDING = 200;

/** What the page can do, to the consumers and stores that the console was started with and to no others. */
export class ConsoleService {
  readonly #sqs: SQSClient;
  readonly #outboxes: Map<string, Outbox>;
  readonly #dlqs: Map<string, DlqAccess>;
  /** Two scans of one queue would hide its messages from each other. */
  readonly #turns = new Map<string, LimitFunction>();

  constructor(private readonly scope: Scope) {
    const { consumers, stores = [], clientConfig } = scope;
    const twin = consumers.find(({ name }, index) => consumers.findIndex((other) => other.name === name) < index);
    if (twin) throw new Error(`Two consumers are named ${twin.name}. Start a console for each stack.`);
    const tableNames = new Set([...stores, ...consumers.flatMap(({ tableName }) => tableName ?? [])]);
    this.#sqs = new SQSClient(sdkConfig(clientConfig));
    this.#dlqs = new Map(consumers.map((consumer) => [consumer.name, dlqAccess(clientConfig, consumer, scope)]));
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
    return this.#inTurn(consumer, (access) => listLetters(access, selection, options));
  }

  commit(consumer: string, claim: KeyClaim): Promise<Commit> {
    return commitOf(this.#access(consumer), claim);
  }

  settle(consumer: string, claim: KeyClaim, call: string, result: string | undefined): Promise<string> {
    const place = placeOf(this.#access(consumer), claim);
    if (!place) throw new Error("The dead letter names no key in this consumer's store.");
    return settle(place, call, settlementOf(result));
  }

  async payload(consumer: string, pointer: Pointer): Promise<string> {
    const read = await readPayload(this.#access(consumer), pointer);
    if ('problem' in read) throw new OperationError(read.problem);
    return read.text;
  }

  redrive(
    consumer: string,
    { selection, body, ...request }: RedriveRequest,
    options: ScanOptions,
  ): Promise<RedriveReport> {
    if (body !== undefined && selection.ids?.length !== 1) throw new Error('A new body is for one message.');
    return this.#inTurn(consumer, async (access) => {
      const tally = new Tally(REMEDIES);
      const path = resolve(this.scope.directory ?? '', exportFileName('edited'));
      const saveOriginal = (line: string): Promise<void> => withExportFile(path, (save) => save([line]));
      const replacement = body === undefined ? undefined : { body, saveOriginal };
      const settings = { ...request, ...options, replacement, onVerdict: (verdict: Verdict) => tally.add(verdict) };
      const preview = request.dryRun ? await previewRedrive(access, selection, settings) : undefined;
      const result = preview ?? (await redrive(access, selection, settings));
      return {
        moving: tally.moving,
        remarks: [...tally.remarks(), ...leftovers(result, REMEDIES)],
        confirmed: preview?.confirmed,
      };
    });
  }

  async pending(): Promise<PendingListing> {
    const items: Pending[] = [];
    const remarks: Remark[] = [];
    for (const outbox of this.#outboxes.values()) {
      // Each state has its own room, so that a flood of unsent items hides no parked one.
      const counts = { unsent: 0, prepared: 0, parked: 0 };
      for await (const page of pendingPages([outbox], (error) =>
        remarks.push({ text: error.message, incomplete: true }),
      )) {
        items.push(...page.filter(({ state }) => ++counts[state] <= MOST_PENDING));
      }
      for (const [state, count] of Object.entries(counts).filter(([, count]) => count > MOST_PENDING)) {
        const text = `${MOST_PENDING} of ${count} ${state} records are shown. The command line lists them all.`;
        remarks.push({ text, incomplete: false });
      }
    }
    return { items: items.sort((a, b) => a.createdAt.localeCompare(b.createdAt)), remarks };
  }

  async repair(table: string, pk: string, action: 'retry' | Decision): Promise<string> {
    const outbox = this.#outboxes.get(table);
    if (!outbox) throw new Error(`This console was not started with the store ${table}.`);
    if (action !== 'retry') return decideHalf(outbox, pk, action);
    return (await retryItem([outbox], pk)) ? 'Sent.' : 'It had been sent meanwhile.';
  }

  async #status({ name, queueUrl, deadLetterQueueUrl }: Consumer): Promise<ConsumerStatus> {
    const fifo = isFifo(deadLetterQueueUrl);
    try {
      const [dead, queued] = await Promise.all(
        [deadLetterQueueUrl, queueUrl].map(async (url) => (url ? (await readQueue(this.#sqs, url)).depth : undefined)),
      );
      return { name, fifo, dead, queued, outage: await outageOf(this.#access(name)).catch(() => undefined) };
    } catch (error) {
      return { name, fifo, error: explain(error) };
    }
  }

  #access(name: string): DlqAccess {
    const access = this.#dlqs.get(name);
    if (!access) throw new Error(`This console was not started with the consumer ${name}.`);
    return access;
  }

  #inTurn<T>(name: string, work: (access: DlqAccess) => Promise<T>): Promise<T> {
    const access = this.#access(name);
    const url = access.consumer.deadLetterQueueUrl;
    const turns = this.#turns.get(url) ?? pLimit(1);
    this.#turns.set(url, turns);
    return turns(work, access);
  }
}
