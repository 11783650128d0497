import { ConnectionCut, ServiceError, type Wire } from '../../../lib/tools/local/index.js';
import type { Fault } from './faults.js';
import { isDlq, nameOf } from './resources.js';
import { sleep } from './virtual-time.js';
import type { Request, Witness } from './witness.js';
import type { World } from './world.js';

const REQUEST_TIMEOUT_MS = 5000;
const EMPTY_PAGE = { Items: [], Count: 0 };

const IN_TRANSIT: readonly Fault[] = [
  'lost request',
  'lost reply',
  'request that lands after its timeout',
  'throttled request',
];

/** Carries one attempt at a request to the services and back, with all that can go wrong on the way or there. */
export class Network {
  /** The shards of the index that held anything at the last full minute. The index may lag, so the rest are empty. */
  occupiedShards: ReadonlySet<string> = new Set();
  readonly #latencyMs: number;
  /** The chance that a retry fails too. Independent faults would hardly ever outlast the SDK's attempts. */
  readonly #persistence: number;
  readonly #lastPages = new Map<string, Wire>();
  #outageUntil = 0;

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
  ) {
    this.#latencyMs = world.random.pick([5, 5, 30, 30, 200]);
    this.#persistence = world.random.pick([0, 0.5, 0.9]);
  }

  async reliably(request: Request): Promise<Wire> {
    await this.#travel();
    return this.witness.call(request);
  }

  /** `onFault` hears of every fault that this attempt meets. */
  async attempt(request: Request, isRetry: boolean, onFault: () => void): Promise<Wire> {
    const { world } = this;
    const { random } = world;
    const watched = <T>(draw: () => T): T => {
      const before = world.faultsSoFar;
      const result = draw();
      if (world.faultsSoFar > before) onFault();
      return result;
    };
    if (watched(() => request.service === 'dynamodb' && world.suffers('long outage: DynamoDB does not answer'))) {
      return timeOut();
    }
    const fault = watched(() => this.#faultInTransit(isRetry));
    if (fault === 'request that lands after its timeout') {
      const lateMs = random.between(0, random.pick([200, 10_000, 90_000]));
      void sleep(REQUEST_TIMEOUT_MS + lateMs).then(() => this.#serve(request).catch(() => {}));
      return timeOut();
    }
    await this.#travel();
    if (fault === 'throttled request') throw throttled();
    // The connection may break while the service is still at work.
    if (fault === 'lost reply') void this.#serve(request).catch(() => {});
    if (fault) throw random.chance(0.5) ? new ConnectionCut() : internalError();
    return watched(() => this.#serve(request)).finally(() => this.#travel());
  }

  #travel(): Promise<void> {
    return sleep(this.world.random.between(1, this.#latencyMs));
  }

  #faultInTransit(isRetry: boolean): Fault | undefined {
    const { world } = this;
    const again = isRetry && world.random.pick(IN_TRANSIT);
    return again && world.strikes(again, this.#persistence) ? again : IN_TRANSIT.find((fault) => world.strikes(fault));
  }

  /** It draws all its faults before it first waits. */
  async #serve(request: Request): Promise<Wire> {
    const { world } = this;
    const { service, operation, input } = request;
    this.#refuseInLongOutage(request);
    if (service === 'dynamodb' && world.stormy) {
      if (Date.now() < this.#outageUntil && world.strikes('DynamoDB outage', 1)) throw internalError();
      if (world.strikes('DynamoDB outage')) this.#outageUntil = Date.now() + world.random.between(1000, 60_000);
    }
    if (operation === 'TransactWriteItems') this.#maybeCancel(input);
    if (operation === 'BatchGetItem' && world.strikes('unprocessed keys')) return this.#readSome(request);
    if (operation === 'Query') return this.#query(request);
    if (operation.startsWith('SendMessage')) {
      const refusal = isDlq(nameOf(input.QueueUrl)) ? 'refusing DLQ' : 'refusing destination';
      if (world.strikes(refusal)) throw denied();
    }
    return input.Entries ? this.#serveSomeEntries(request) : this.witness.call(request);
  }

  #refuseInLongOutage({ service, operation, input }: Request): void {
    const { world } = this;
    if (service === 'dynamodb') {
      if (world.suffers('long outage: DynamoDB answers 5xx')) throw internalError();
      if (world.suffers('long outage: DynamoDB throttles')) throw throttled();
      if (operation !== 'TransactWriteItems' || !world.suffers('long outage: DynamoDB refuses transactions')) return;
      throw world.random.chance(0.5) ? throttled() : internalError();
    }
    if (world.suffers('long outage: SQS as a whole')) throw internalError();
    if (world.suffers('long outage: functions cannot reach SQS')) throw new ConnectionCut();
    if (!operation.startsWith('SendMessage')) return;
    if (world.suffers(`long outage: the ${isDlq(nameOf(input.QueueUrl)) ? 'DLQs' : 'destinations'} refuse`))
      throw denied();
  }

  /** The other actions say `None` even if their conditions are false, which AWS does not rule out. */
  #maybeCancel({ TransactItems }: Wire): void {
    const { world } = this;
    const Code =
      (world.strikes('transaction conflict') && 'TransactionConflict') ||
      (world.strikes('throttled action in a transaction') && 'ThrottlingError');
    if (!Code) return;
    const culprit = world.random.pick(TransactItems);
    const CancellationReasons = TransactItems.map((action: Wire) => ({ Code: action === culprit ? Code : 'None' }));
    throw new ServiceError('TransactionCanceledException', 'Transaction cancelled', { CancellationReasons });
  }

  async #readSome(request: Request): Promise<Wire> {
    const [[table, wanted]] = Object.entries<Wire>(request.input.RequestItems) as [[string, Wire]];
    // DynamoDB reads at least one key, or refuses the whole request.
    const count = this.world.random.between(1, Math.ceil(wanted.Keys.length / 4));
    const [read, left] = [wanted.Keys.slice(0, count), wanted.Keys.slice(count)];
    const output = await this.witness.call({
      ...request,
      input: { RequestItems: { [table]: { ...wanted, Keys: read } } },
    });
    return { ...output, UnprocessedKeys: left.length > 0 ? { [table]: { ...wanted, Keys: left } } : {} };
  }

  /** A stale index answers as it did the last time: it lacks new records, and lists some that have moved on. */
  async #query(request: Request): Promise<Wire> {
    const { ExpressionAttributeValues, ExclusiveStartKey } = request.input;
    const shard: string = ExpressionAttributeValues[':shard'].S;
    const page = JSON.stringify([shard, ExclusiveStartKey]);
    const [last, occupied] = [this.#lastPages.get(page), this.occupiedShards.has(shard)];
    if ((last || occupied) && this.world.strikes('stale index')) return last ?? EMPTY_PAGE;
    if (!occupied) return EMPTY_PAGE;
    const output = await this.witness.call(request);
    this.#lastPages.set(page, output);
    return output;
  }

  async #serveSomeEntries(request: Request): Promise<Wire> {
    const all: Wire[] = request.input.Entries;
    const failed = all.filter(() => this.world.strikes('failed batch entry'));
    const Entries = all.filter((entry) => !failed.includes(entry));
    const output =
      Entries.length > 0 ? await this.witness.call({ ...request, input: { ...request.input, Entries } }) : {};
    const refusals = failed.map(({ Id }) => ({ Id, Code: 'InternalError', SenderFault: false }));
    return { ...output, Failed: [...(output.Failed ?? []), ...refusals] };
  }
}

async function timeOut(): Promise<never> {
  await sleep(REQUEST_TIMEOUT_MS);
  throw Object.assign(new Error('The request timed out'), { name: 'TimeoutError' });
}

function throttled(): ServiceError {
  return new ServiceError('ThrottlingException', 'Rate exceeded');
}

function denied(): ServiceError {
  return new ServiceError('AccessDenied', 'Not authorized', { status: 403 });
}

function internalError(): ServiceError {
  return new ServiceError('InternalServerError', 'Internal server error', { status: 500 });
}
