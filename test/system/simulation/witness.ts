import { unmarshall } from '@aws-sdk/util-dynamodb';
import type { SQSRecord } from 'aws-lambda';
import type { Wire } from '../../../lib/tools/local/index.js';
import { type Answer, all, first } from './history.js';
import { dlqOf, failureOf, isDlq, LEDGER, MARKS, nameOf, sourceOf, urlOf } from './resources.js';
import { type Job, type QueueName, readBody, tankChange } from './scenario.js';
import type { World } from './world.js';

export interface Request {
  readonly service: 'dynamodb' | 'sqs';
  readonly operation: string;
  readonly input: Wire;
  /** Absent for the foreign sender. */
  readonly caller?: { readonly name: string; readonly writtenOff: boolean };
}

/** Stands right before the services, past every fault, and writes down what takes effect. */
export class Witness {
  readonly #tokens = new Set<string>();
  readonly #messages = new Set<string>();
  readonly #deliveries = new Map<string, { job: string; since: number }>();

  constructor(private readonly world: World) {}

  async call(request: Request): Promise<Wire> {
    const { service, operation, input, caller } = request;
    const { world } = this;
    const title = `${caller?.name ?? 'sender'} ${operation}`;
    try {
      const output = await world.services.call(service, operation, input);
      world.trace(title, input);
      if (operation === 'TransactWriteItems' || operation === 'PutItem') this.#noteResults(input);
      if (operation === 'TransactWriteItems') this.#committed(request);
      else if (operation === 'PutItem') this.#stored(input.Item);
      else if (service === 'sqs') this.#queueChanged(request, output);
      return output;
    } catch (error) {
      world.trace(`${title} failed: ${error}`, input);
      if (operation === 'TransactWriteItems') this.#refused(input, error as Wire);
      throw error;
    }
  }

  /** Call it after each receive, which is also when the redrive policy moves messages. */
  delivered(queue: QueueName, records: readonly SQSRecord[]): void {
    const { world } = this;
    for (const { MessageId, Body } of world.services.peek(urlOf(dlqOf(queue)))) {
      if (!this.#isNew(dlqOf(queue), MessageId)) continue;
      world.count('moved by the redrive policy');
      const { job } = readBody(Body);
      world.record({ type: 'dead-lettered', job });
      world.logbook.deadLetters.push({ job, queue, at: Date.now(), by: 'redrive policy', messageId: MessageId });
    }
    for (const { receiptHandle, body } of records) {
      this.#deliveries.set(receiptHandle, { job: readBody(body).job, since: world.history.length });
    }
  }

  /** The wish to delete counts, whether or not the message goes. */
  acknowledged(receiptHandle: string): void {
    const delivery = this.#deliveries.get(receiptHandle);
    if (!delivery) throw new Error(`Nobody was given the receipt handle ${receiptHandle}.`);
    this.world.record({ type: 'acknowledged', ...delivery });
  }

  #committed({ input, caller }: Request): void {
    const { world } = this;
    if (this.#tokens.has(input.ClientRequestToken)) {
      world.count('request token replayed');
      return;
    }
    this.#tokens.add(input.ClientRequestToken);
    const marks = marksIn(input);
    for (const { Key, ExpressionAttributeValues } of marks) {
      const job = Key.id.S;
      const lastMove = world.history.findLast((event) => event.job === job && event.type !== 'acknowledged');
      if (lastMove?.type === 'dead-lettered') world.count('commit while a copy sits in the DLQ');
      const run = Number(ExpressionAttributeValues[':run'].N);
      const { ':amount': amount, ':fields': fields } = unmarshall(ExpressionAttributeValues);
      const transaction = input.ClientRequestToken;
      world.record({ type: 'applied', job, at: Date.now(), run, transaction, amount, fields: fields ?? undefined });
      world.logbook.answered(run, 'committed');
    }
    if (caller?.writtenOff) world.count('commit by a crashed or timed-out invocation');
    const jobs = marks.flatMap(({ Key }) => world.scenario.jobs.get(Key.id.S) ?? []);
    if (jobs.filter(tankChange).length > 1) world.count('bounded increments summed');
    const added = jobs.filter(({ work }) => work === 'add').map(({ account }) => account);
    if (new Set(added).size < added.length) world.count('increments summed across messages');
    else if (jobs.length > 1) world.count('unrelated messages packed');
  }

  #refused(input: Wire, { name, CancellationReasons = [] }: Wire): void {
    const { world } = this;
    const codes: string[] = CancellationReasons.map(({ Code }: Wire) => Code);
    const isDuplicate = (code: string, at: number): boolean =>
      code === 'ConditionalCheckFailed' && /^(consumer|producer)#/.test(input.TransactItems[at].Put?.Item.pk?.S);
    const isLostLock = (code: string, at: number): boolean =>
      code === 'ConditionalCheckFailed' && JSON.stringify(input.TransactItems[at]).includes('"lock#');
    if (name === 'TransactionInProgressException') world.count('request token still in progress');
    else if (marksIn(input).length > 1) world.count('shared transaction refused');
    if (codes.includes('TransactionConflict')) world.count('two real transactions in conflict');
    if (codes.some(isDuplicate)) world.count('duplicate caught only by the transaction');
    if (codes.some(isLostLock)) world.count('lock lost to another instance');

    const faulted = (code: string, table: string, id?: string): boolean =>
      input.TransactItems.some((entry: Wire, at: number) => {
        const { TableName, Key } = Object.values<Wire>(entry)[0] as Wire;
        return codes[at] === code && TableName === table && Key?.id.S === id;
      });
    for (const { Key, ExpressionAttributeValues } of marksIn(input)) {
      const job = world.scenario.jobs.get(Key.id.S) as Job;
      const { needs, work, flaw } = job;
      const answer = (text: Answer): void => {
        world.logbook.answered(Number(ExpressionAttributeValues[':run'].N), text);
        if (text === 'out of bounds') world.record({ type: 'turned down', job: job.id });
      };
      if (work === 'take-stock' && faulted('ConditionalCheckFailed', LEDGER, 'stock')) answer('out of bounds');
      else if (tankChange(job) && faulted('ConditionalCheckFailed', LEDGER, 'tank')) answer('out of bounds');
      else if (needs && faulted('ConditionalCheckFailed', MARKS, needs)) answer('refused');
      else if (flaw === 'overdraws' && faulted('ConditionalCheckFailed', LEDGER, 'empty')) answer('refused');
      else if (flaw === 'wrong-operand' && faulted('ValidationError', LEDGER, 'a')) answer('refused');
    }
  }

  /** It looks for the receipts' text, and so need not know how the store holds a result. */
  #noteResults(input: Wire): void {
    const { world } = this;
    for (const { job, receipt } of all(world.history, 'paid')) {
      const isNews = first(world.history, 'result stored', job) === Infinity;
      if (isNews && JSON.stringify(input).includes(receipt)) world.record({ type: 'result stored', job });
    }
  }

  /** What a delivery leaves in the store has the message's id in its key. */
  #stored({ pk, receiveCount, running }: Wire): void {
    const deliveries = this.world.logbook.deliveries(({ messageId }) => pk.S.endsWith(messageId));
    const count = Number(receiveCount?.N);
    const mayHaveBeenRead = deliveries.some((delivery) => delivery.receiveCount > count);
    for (const delivery of deliveries.filter((one) => one.receiveCount === count)) {
      delivery.leftMarked = running?.BOOL === true || (mayHaveBeenRead && delivery.leftMarked);
    }
  }

  #queueChanged({ operation, input, caller }: Request, output: Wire): void {
    const { world } = this;
    const queue = nameOf(input.QueueUrl ?? '');
    const entries: Wire[] = input.Entries ?? [input];
    if (operation.startsWith('DeleteMessage') && !isDlq(queue)) {
      for (const { ReceiptHandle } of entries) {
        world.count('finished message deleted by the consumer');
        this.acknowledged(ReceiptHandle);
      }
    }
    if (operation.startsWith('SendMessage')) {
      for (const { Id, MessageId } of input.Entries ? (output.Successful ?? []) : [output]) {
        // A FIFO queue answers a repeat with the first message's id, and drops it.
        if (this.#isNew(queue, MessageId)) this.#arrived(queue, entries.find((entry) => entry.Id === Id) ?? {}, caller);
      }
    }
    for (const watcher of world.queueWatchers) watcher();
  }

  #arrived(queue: string, { MessageBody, MessageAttributes, DelaySeconds = 0 }: Wire, caller: Request['caller']): void {
    const { world } = this;
    const { job, run, dueAt } = readBody(MessageBody);
    if (isDlq(queue)) {
      // A redrive moves FIFO dead letters to the back of their own queue, to reach those behind them.
      if (caller?.name.startsWith('operator')) return;
      const { requestId, reason, steps } = failureOf(MessageAttributes);
      if (reason === 'StepsChanged') world.record({ type: 'steps changed', job });
      world.record({ type: 'dead-lettered', job });
      world.logbook.deadLetters.push({
        job,
        queue: sourceOf(queue),
        at: Date.now(),
        by: 'runtime',
        requestId,
        reason,
        steps,
      });
      return;
    }
    if (caller?.name.startsWith('operator') && MessageAttributes?.['once.firstSentAt']) {
      world.count('redriven by the operator');
    } else if (caller && world.history.some((event) => event.type === 'arrived' && event.job === job)) {
      world.count('outgoing message sent again');
    }
    const onceId = MessageAttributes?.['once.id']?.StringValue;
    const timer = dueAt === undefined ? undefined : { dueAt, visibleAt: Date.now() + DelaySeconds * 1000 };
    if (timer && caller?.name.startsWith('sweeper')) world.count('timer sent by the sweeper');
    if (DelaySeconds > 0) world.count('timer hidden by its queue');
    const isEdited = MessageAttributes?.['once.edit'] && true;
    world.record({ type: 'arrived', job, queue: queue as QueueName, onceId, run, timer, isEdited });
  }

  #isNew(queue: string, messageId: string): boolean {
    const known = this.#messages.size;
    return this.#messages.add(`${queue} ${messageId}`).size > known;
  }
}

function marksIn({ TransactItems }: Wire): Wire[] {
  return TransactItems.flatMap(({ Update }: Wire) => (Update?.TableName === MARKS ? Update : []));
}
