import { type Message, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { isFifo, MAX_BATCH_ENTRIES } from '../../message/limits.js';
import type { DlqAccess } from './access.js';
import { Leases } from './leases.js';
import { type DeadLetter, toDeadLetter } from './letter.js';
import { OperationError, problemOf } from './problems.js';
import { type Queue, readQueue } from './queue.js';
import { missingIds, type Selection, selector } from './selection.js';

export interface ScanOptions {
  readonly signal?: AbortSignal;
  readonly onProgress?: (read: number, depth: number) => void;
}

export interface ScanResult {
  readonly queue: Queue;
  readonly read: number;
  readonly selected: number;
  /** About how many could not be read: another reader holds them, or the first ten of their FIFO group do. */
  readonly unseen: number;
  /** Arrived during the scan, and were left alone. */
  readonly late: number;
  /** Ids that were asked for and not found. */
  readonly missing: readonly string[];
  /** Still in the queue, since SQS refused the delete. */
  readonly undeleted: number;
}

/** What one receive brought for the first time, in order. */
export interface Received {
  readonly letters: readonly DeadLetter[];
  readonly selected: readonly DeadLetter[];
  delete(letters: readonly DeadLetter[]): Promise<void>;
}

interface Visitor extends ScanOptions {
  visit(received: Received): Promise<void> | void;
  /** Whether this run has sent a message with that id out of the DLQ. */
  hasSent?(transportId: string): boolean;
}

const MOST_WORKERS = 8;
// Even a long poll can be falsely empty, so the count of messages must agree or the answer must repeat.
const IDLE_POLLS = 3;

/** Every look is a receive, and a redrive policy counts receives. */
export async function openDeadLetterQueue({ sqs, consumer, ignoreRedrivePolicy }: DlqAccess): Promise<Queue> {
  const queue = await readQueue(sqs, consumer.deadLetterQueueUrl);
  if (queue.movesTo === undefined || ignoreRedrivePolicy) return queue;
  const text = `${queue.name} has a redrive policy, so looking can push its messages on to ${queue.movesTo}.`;
  throw new OperationError({ text, cause: 'redrive-policy' });
}

/**
 * Shows `visitor` each message once, and makes those that it does not delete visible again, however the scan ends.
 * Several receives are visited side by side, but never two of one FIFO group.
 */
export function scan(access: DlqAccess, queue: Queue, selection: Selection, visitor: Visitor): Promise<ScanResult> {
  return new Scan(access, queue, selection, visitor).run();
}

class Scan {
  readonly #leases: Leases;
  readonly #selects: (letter: DeadLetter) => boolean;
  readonly #found: string[] = [];
  readonly #wanted: number | undefined;
  readonly #lateGroups = new Set<string | undefined>();
  readonly #lastVisits = new Map<string | undefined, Promise<void>>();
  readonly #counts = { read: 0, selected: 0, late: 0 };
  #error: unknown;

  constructor(
    private readonly access: DlqAccess,
    private readonly queue: Queue,
    private readonly selection: Selection,
    private readonly visitor: Visitor,
  ) {
    // Long enough that most scans need no renewal, and short enough to wait out if this process is killed.
    this.#leases = new Leases(access.sqs, queue.url, Math.min(900, 30 + Math.floor(queue.depth / 50)));
    this.#selects = selector(selection);
    this.#wanted = selection.ids && missingIds(selection, []).length;
  }

  async run(): Promise<ScanResult> {
    const { queue } = this;
    const stop = (error: unknown): void => {
      this.#error ??= error;
    };
    let renewing = Promise.resolve();
    const heartbeat = setInterval(() => {
      renewing = renewing.then(() => this.#leases.renew()).catch(stop);
    }, 5000);
    const workers = Math.min(MOST_WORKERS, 1 + Math.floor(queue.depth / 200));
    await Promise.all(Array.from({ length: workers }, () => this.#work().catch(stop)));
    clearInterval(heartbeat);
    await renewing;
    await this.#release();
    this.visitor.signal?.throwIfAborted();
    if (this.#error) throw this.#error;
    return {
      queue,
      ...this.#counts,
      unseen: this.#foundAll() ? 0 : Math.max(0, queue.depth - this.#counts.read),
      missing: missingIds(this.selection, this.#found),
      undeleted: this.#leases.undeleted().length,
    };
  }

  async #work(): Promise<void> {
    let idle = 0;
    while (idle < IDLE_POLLS && !this.#error && !this.visitor.signal?.aborted && !this.#foundAll()) {
      const messages = await this.#receive();
      const fresh = messages.filter((m) => this.#leases.hold(m.MessageId as string, m.ReceiptHandle as string));
      const letters = fresh.map(toDeadLetter).filter((letter) => this.#admit(letter));
      // One that comes again after its delete was deleted under a handle that had run out.
      await this.#leases.delete(this.#leases.undeleted(messages.map(({ MessageId }) => MessageId as string)));
      const unread = this.queue.depth - this.#counts.read;
      if (letters.length > 0) {
        idle = 0;
        await this.#visitInTurn(letters);
      } else if (messages.length === 0) idle += unread === 0 ? IDLE_POLLS : 1;
      else if (unread <= 0 && fresh.length > 0) idle++;
    }
  }

  /** Never aborted: the messages of a lost reply would stay hidden. */
  async #receive(): Promise<Message[]> {
    const { Messages = [] } = await this.access.sqs.send(
      new ReceiveMessageCommand({
        QueueUrl: this.queue.url,
        MaxNumberOfMessages: MAX_BATCH_ENTRIES,
        WaitTimeSeconds: 1,
        VisibilityTimeout: this.#leases.seconds,
        MessageAttributeNames: ['All'],
        MessageSystemAttributeNames: ['All'],
      }),
    );
    return Messages;
  }

  /**
   * A scan must end although messages keep coming, those that it has just redriven above all. The time alone
   * does not turn one away, since clocks differ. A FIFO message does not pass one that was turned away.
   */
  #admit({ sentAt, transportId, groupId }: DeadLetter): boolean {
    const isNewer = Date.parse(sentAt) > this.queue.readAt;
    const isExtra = this.visitor.hasSent?.(transportId) || this.#counts.read >= this.queue.depth;
    const isLate = (isNewer && isExtra) || this.#lateGroups.has(groupId);
    if (isLate && isFifo(this.queue.url)) this.#lateGroups.add(groupId);
    this.#counts[isLate ? 'late' : 'read']++;
    return !isLate;
  }

  /** SQS locks a group only until its visibility runs out. After a failed visit, those behind it fail too. */
  async #visitInTurn(letters: readonly DeadLetter[]): Promise<void> {
    const groups = isFifo(this.queue.url) ? letters.map(({ groupId }) => groupId) : [];
    const visit = Promise.all(groups.map((group) => this.#lastVisits.get(group))).then(() => this.#visit(letters));
    for (const group of groups) this.#lastVisits.set(group, visit);
    await visit;
    for (const group of groups) if (this.#lastVisits.get(group) === visit) this.#lastVisits.delete(group);
  }

  async #visit(letters: readonly DeadLetter[]): Promise<void> {
    if (this.visitor.signal?.aborted) return;
    const selected = letters.filter(this.#selects);
    this.#counts.selected += selected.length;
    if (this.selection.ids) this.#found.push(...selected.map(({ id }) => id));
    await this.visitor.visit({ letters, selected, delete: (done) => this.#leases.delete(done.map(({ id }) => id)) });
    this.visitor.onProgress?.(this.#counts.read, Math.max(this.queue.depth, this.#counts.read));
  }

  #foundAll(): boolean {
    return this.#found.length === this.#wanted;
  }

  async #release(): Promise<void> {
    const problem = await this.#leases
      .release()
      .then((failed) => failed > 0 && { text: `SQS failed ${failed} times.` }, problemOf);
    if (!problem) return;
    const aftermath = `The messages that were read stay hidden for up to ${this.#leases.seconds} s.`;
    throw new OperationError({ ...(this.#error ? problemOf(this.#error) : problem), aftermath });
  }
}
