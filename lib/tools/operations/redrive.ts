import { isFifo } from '../../message/limits.js';
import { groupBy } from '../../support/lists.js';
import type { DlqAccess } from './access.js';
import { confirmedSelection, type Preview } from './browse.js';
import { type Commit, commitOf } from './committed.js';
import { destinations } from './destinations.js';
import { withEditTrace } from './edit-trace.js';
import { toExportLine } from './export.js';
import { scanInOrder } from './fifo/scan-in-order.js';
import type { DeadLetter } from './letter.js';
import { edit } from './payload.js';
import { type Cause, type Problem, Unsendable } from './problems.js';
import type { Queue } from './queue.js';
import { resendAttributes } from './resend.js';
import { openDeadLetterQueue, type Received, type ScanOptions, type ScanResult } from './scan.js';
import type { Selection } from './selection.js';
import { Sender, type SendRequest } from './sender.js';

export interface RedriveOptions extends ScanOptions {
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly outOfOrder?: boolean;
  readonly rate?: number;
  /** For a selection of one. */
  readonly replacement?: Replacement;
  readonly onVerdict: (verdict: Verdict) => void;
  /** For whoever follows the message. It costs a read of the store for each. */
  readonly onSent?: (sent: Sent) => void;
}

export interface Replacement {
  /** Takes the place of the body, or of the payload that it points to. */
  readonly body: string;
  /** Must have the original's export line on the disk before it resolves. Nothing is sent until then. */
  saveOriginal(line: string): Promise<void>;
}

/** What became of one selected message or, in a dry run, what would. */
export type Verdict = { readonly id: string; readonly key?: string } & (
  | { readonly outcome: 'moved'; readonly to: string }
  | ({ readonly outcome: 'would-move'; readonly to: string } & Commit)
  | { readonly outcome: 'stays'; readonly why: Problem }
);

/** A dead letter that is on its way to the consumer again. */
export interface Sent {
  readonly original: DeadLetter;
  readonly body: string;
  readonly queueUrl: string;
  /** SQS's id of it in that queue. */
  readonly messageId?: string;
  /** A moment before the send, by SQS's clock. */
  readonly since: number;
  /** What its key held then. */
  readonly before: Commit;
}

interface Plan extends SendRequest {
  /** As it is in the DLQ. `letter` is what is sent. */
  readonly original: DeadLetter;
  readonly to: string;
  readonly isEdited: boolean;
}

/** Sends each selected dead letter and only then deletes it, so a crash leaves a second copy and never none. */
export async function redrive(access: DlqAccess, selection: Selection, options: RedriveOptions): Promise<ScanResult> {
  const dlq = await openDeadLetterQueue(access);
  const run = new Redrive(access, dlq, await destinations(access, dlq, options.to), options);
  return scanInOrder(access, dlq, selection, {
    ...options,
    wholeGroups: options.wholeGroups || !options.dryRun,
    visit: (received) => run.move(received),
    hasSent: (transportId) => run.sentIds.has(transportId),
  });
}

export async function previewRedrive(
  access: DlqAccess,
  selection: Selection,
  options: RedriveOptions,
): Promise<Preview> {
  const ids: string[] = [];
  function onVerdict(verdict: Verdict): void {
    ids.push(verdict.id);
    options.onVerdict(verdict);
  }
  const result = await redrive(access, selection, { ...options, dryRun: true, onVerdict });
  return { ...result, confirmed: confirmedSelection(selection, result, ids) };
}

class Redrive {
  readonly sentIds = new Set<string>();
  /** Why the rest of a FIFO group must stay. */
  readonly #blocked = new Map<string, Problem>();
  readonly #sender: Sender;

  constructor(
    private readonly access: DlqAccess,
    private readonly dlq: Queue,
    private readonly destinationOf: (letter: DeadLetter) => Promise<Queue>,
    private readonly options: RedriveOptions,
  ) {
    this.#sender = new Sender(access.sqs, options.rate, options.signal);
  }

  async move(received: Received): Promise<void> {
    const lanes = groupBy(received.letters, (letter) => this.#laneOf(letter));
    const moved: DeadLetter[] = [];
    try {
      // A later entry of one call can overtake a failed one, so each round takes one message of a FIFO group.
      for (let round = 0; lanes.some((lane) => lane[round]); round++) {
        const heads = lanes.flatMap((lane) => lane[round] ?? []);
        const plans = await Promise.all(heads.map((letter) => this.#plan(letter, received.selected.includes(letter))));
        if (this.options.dryRun) await Promise.all(plans.flat().map((plan) => this.#preview(plan)));
        else
          for (const requests of groupBy(plans.flat(), ({ queueUrl }) => queueUrl)) await this.#send(requests, moved);
      }
    } finally {
      await received.delete(moved);
    }
  }

  /** No plan for a message that stays. */
  async #plan(letter: DeadLetter, isSelected: boolean): Promise<Plan[]> {
    const { replacement, force, outOfOrder, dryRun } = this.options;
    if (!isSelected) {
      if (!outOfOrder) this.#block(letter, 'is not selected', 'behind-unselected');
      return [];
    }
    const blocked = this.#blocked.get(this.#laneOf(letter));
    if (blocked) {
      this.#stay(letter, blocked);
      return [];
    }
    try {
      const destination = await this.destinationOf(letter);
      const { letter: replaced, upload } = await edit(
        this.access,
        letter,
        replacement?.body ?? letter.body,
        destination,
      );
      const isEdited = replaced.body !== letter.body;
      const edited = isEdited ? withEditTrace(replaced, await this.access.identity?.()) : letter;
      const retentions = [this.access.consumer.retentionSeconds, letter.failure?.store.retentionSeconds];
      const attributes = resendAttributes(edited, { destination, retentions, force });
      if (isEdited && !dryRun) {
        await replacement?.saveOriginal(toExportLine(this.access, letter));
        await upload?.();
      }
      return [
        { letter: edited, original: letter, attributes, queueUrl: destination.url, to: destination.name, isEdited },
      ];
    } catch (error) {
      if (!(error instanceof Unsendable)) throw error;
      this.#stay(letter, error.problem);
      return [];
    }
  }

  async #preview({ original: letter, to, isEdited }: Plan): Promise<void> {
    const found = await commitOf(this.access, letter.failure?.store);
    // The fingerprint is the old body's, which a new one is meant to differ from.
    const commit: Commit =
      found.state === 'committed' && isEdited ? { state: 'other-payload', differences: ['payload'] } : found;
    this.options.onVerdict({ id: letter.id, key: letter.failure?.key, outcome: 'would-move', to, ...commit });
  }

  async #send(plans: readonly Plan[], moved: DeadLetter[]): Promise<void> {
    // Noted first: the message can be back in the DLQ before the reply is here.
    for (const { letter } of plans) this.sentIds.add(letter.transportId);
    const { onSent } = this.options;
    const commits = await Promise.all(
      plans.map(({ original }) => onSent && commitOf(this.access, original.failure?.store)),
    );
    await this.#sender.send(plans, (plan, { error, messageId }) => {
      const { original: letter, to, queueUrl } = plan;
      if (error !== undefined) return this.#stay(letter, { text: error });
      moved.push(letter);
      const before = commits[plans.indexOf(plan)];
      if (before)
        onSent?.({ original: letter, body: plan.letter.body, queueUrl, messageId, since: this.dlq.readAt, before });
      this.options.onVerdict({ id: letter.id, key: letter.failure?.key, outcome: 'moved', to });
    });
  }

  #stay(letter: DeadLetter, why: Problem): void {
    this.#block(letter, 'stays');
    this.options.onVerdict({ id: letter.id, key: letter.failure?.key, outcome: 'stays', why });
  }

  #block(letter: DeadLetter, how: string, cause?: Cause): void {
    const lane = this.#laneOf(letter);
    const name = letter.failure?.key === undefined ? letter.id : `${letter.failure.key} (${letter.id})`;
    const why = { text: `In group ${lane}, ${name} is ahead and ${how}.`, cause };
    if (isFifo(this.dlq.url) && !this.#blocked.has(lane)) this.#blocked.set(lane, why);
  }

  #laneOf({ id, groupId }: DeadLetter): string {
    return isFifo(this.dlq.url) ? (groupId ?? id) : id;
  }
}
