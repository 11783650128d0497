import { parseIfJson } from '../../message/json.js';
import { isFifo } from '../../message/limits.js';
import { groupBy } from '../../support/lists.js';
import { type CommitState, commitStateOf } from './committed.js';
import type { DeadLetter } from './letter.js';
import type { Queue } from './queue.js';
import { Refusal, resendAttributes } from './resend.js';
import { type Batch, openDeadLetterQueue, type ScanOptions, type ScanResult, scan } from './scan.js';
import type { Selection } from './selection.js';
import { type Parcel, Sender } from './sender.js';
import { destinations } from './sources.js';
import type { Target } from './target.js';

export interface RedriveOptions extends ScanOptions {
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly outOfOrder?: boolean;
  readonly rate?: number;
  /** Replaces the body. For a selection of one. */
  readonly body?: string;
  readonly onVerdict: (verdict: Verdict) => void;
}

/** What became of one selected message or, in a dry run, what would. */
export type Verdict =
  | { readonly id: string; readonly outcome: 'moved'; readonly to: string }
  | { readonly id: string; readonly outcome: 'would-move'; readonly to: string; readonly state: CommitState }
  | { readonly id: string; readonly outcome: 'stays'; readonly why: string };

interface Plan extends Parcel {
  readonly letter: DeadLetter;
  readonly to: string;
  readonly isEdited: boolean;
}

/** Sends each selected dead letter and only then deletes it, so a crash leaves a second copy and never none. */
export async function redrive(target: Target, selection: Selection, options: RedriveOptions): Promise<ScanResult> {
  const dlq = await openDeadLetterQueue(target);
  const run = new Redrive(target, dlq, await destinations(target, dlq, options.to), options);
  return scan(target, dlq, selection, {
    ...options,
    visit: (batch) => run.move(batch),
    hasSent: (transportId) => run.sentIds.has(transportId),
  });
}

class Redrive {
  readonly sentIds = new Set<string>();
  /** Why the rest of a FIFO group must stay. */
  readonly #blocked = new Map<string, string>();
  readonly #sender: Sender;

  constructor(
    private readonly target: Target,
    private readonly dlq: Queue,
    private readonly destinationOf: (letter: DeadLetter) => Promise<Queue>,
    private readonly options: RedriveOptions,
  ) {
    this.#sender = new Sender(target.sqs, options.rate, options.signal);
  }

  async move(batch: Batch): Promise<void> {
    const lanes = groupBy(batch.letters, (letter) => this.#laneOf(letter));
    const moved: DeadLetter[] = [];
    try {
      // A later entry of one call can overtake a failed one, so each round takes one message of a FIFO group.
      for (let round = 0; lanes.some((lane) => lane[round]); round++) {
        const heads = lanes.flatMap((lane) => lane[round] ?? []);
        const plans = await Promise.all(heads.map((letter) => this.#plan(letter, batch.selected.includes(letter))));
        if (this.options.dryRun) await Promise.all(plans.flat().map((plan) => this.#foretell(plan)));
        else for (const parcels of groupBy(plans.flat(), ({ queueUrl }) => queueUrl)) await this.#send(parcels, moved);
      }
    } finally {
      await batch.delete(moved);
    }
  }

  /** No plan for a message that stays. */
  async #plan(letter: DeadLetter, isSelected: boolean): Promise<Plan[]> {
    const { body = letter.body, force, outOfOrder } = this.options;
    if (!isSelected) {
      if (!outOfOrder) this.#block(letter, 'An unselected message is ahead of it in its group (--out-of-order).');
      return [];
    }
    try {
      const blocked = this.#blocked.get(this.#laneOf(letter));
      if (blocked) throw new Refusal(blocked);
      const isEdited = body !== letter.body;
      if (isEdited && parseIfJson(body) === undefined && parseIfJson(letter.body) !== undefined) {
        throw new Refusal('The old body is JSON and the new one is not.');
      }
      const destination = await this.destinationOf(letter);
      const edited = { ...letter, body };
      const retentions = [this.target.consumer.retentionSeconds, letter.failure?.store.retentionSeconds];
      const attributes = resendAttributes(edited, { destination, retentions, force });
      return [{ letter: edited, attributes, queueUrl: destination.url, to: destination.name, isEdited }];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#stay(letter, error.message);
      return [];
    }
  }

  async #foretell({ letter, to, isEdited }: Plan): Promise<void> {
    const found = await commitStateOf(this.target, letter.failure?.store);
    // The fingerprint is the old body's, which a new one is meant to differ from.
    const state = found === 'committed' && isEdited ? 'other-payload' : found;
    this.options.onVerdict({ id: letter.id, outcome: 'would-move', to, state });
  }

  async #send(plans: readonly Plan[], moved: DeadLetter[]): Promise<void> {
    // Noted first: the message can be back in the DLQ before the reply is here.
    for (const { letter } of plans) this.sentIds.add(letter.transportId);
    await this.#sender.send(plans, ({ letter, to }, refusal) => {
      if (refusal !== undefined) return this.#stay(letter, refusal);
      moved.push(letter);
      this.options.onVerdict({ id: letter.id, outcome: 'moved', to });
    });
  }

  #stay(letter: DeadLetter, why: string): void {
    this.#block(letter, 'A message ahead of it in its group stays.');
    this.options.onVerdict({ id: letter.id, outcome: 'stays', why });
  }

  #block(letter: DeadLetter, why: string): void {
    const lane = this.#laneOf(letter);
    if (isFifo(this.dlq.url) && !this.#blocked.has(lane)) this.#blocked.set(lane, why);
  }

  #laneOf({ id, groupId }: DeadLetter): string {
    return isFifo(this.dlq.url) ? (groupId ?? id) : id;
  }
}
