import { SQSClient } from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { type Allowances, type ClientConfig, type Consumer, dlqAccess, sdkConfig } from '../operations/access.js';
import { openOutbox } from '../operations/pending.js';
import { type Described, ownersOf } from '../operations/status/owners.js';
import type { Owner } from '../operations/status/status.js';
import { ConsumerService } from './consumer-service.js';
import type { Overview } from './protocol.js';
import { StoreService } from './store-service.js';

export interface Scope extends Allowances {
  /** As the stack outputs describe them. */
  readonly consumers: readonly Consumer[];
  readonly producers?: readonly Described[];
  /** The message stores' table names, beside the consumers' own. */
  readonly stores?: readonly string[];
  readonly clientConfig: ClientConfig;
  /** Where copies of dead letters are saved. Default: the working directory. */
  readonly directory?: string;
}

/** Gives the page the consumers and stores that the console was started with, and no others. */
export class ConsoleService {
  readonly stores: StoreService;
  readonly owners: readonly Owner[];
  readonly #consumers = new Map<string, ConsumerService>();
  readonly #where: () => Promise<string>;

  constructor(scope: Scope) {
    const { consumers, stores = [], clientConfig, directory = '.' } = scope;
    const turns = new Map(consumers.map(({ deadLetterQueueUrl }) => [deadLetterQueueUrl, pLimit(1)]));
    for (const consumer of consumers) {
      const { name, deadLetterQueueUrl } = consumer;
      if (this.#consumers.has(name))
        throw new Error(`Two consumers are named ${name}. Start a console for each stack.`);
      const inTurn = turns.get(deadLetterQueueUrl) ?? pLimit(1);
      this.#consumers.set(name, new ConsumerService(dlqAccess(clientConfig, consumer, scope), inTurn, directory));
    }
    const tableNames = new Set([...stores, ...consumers.flatMap(({ tableName }) => tableName ?? [])]);
    this.stores = new StoreService([...tableNames].map((name) => openOutbox(clientConfig, name)));
    this.owners = ownersOf(clientConfig, scope);
    const { region } = new SQSClient(sdkConfig(clientConfig)).config;
    this.#where = async () => clientConfig.endpoint ?? region();
  }

  async overview(): Promise<Overview> {
    const statuses = Promise.all([...this.#consumers.values()].map((consumer) => consumer.status()));
    const [where, consumers, pending] = await Promise.all([this.#where(), statuses, this.stores.counts()]);
    return { where, consumers, pending };
  }

  consumer(name: string): ConsumerService {
    const consumer = this.#consumers.get(name);
    if (!consumer) throw new Error(`This console was not started with the consumer ${name}.`);
    return consumer;
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#consumers.values()].map((consumer) => consumer.stop()));
  }
}
