import type { DeadLetter } from '../../keeper/letter.js';
import { attributeValue, FIRST_SENT_ATTRIBUTE } from '../../message/attributes.js';
import { isFifo } from '../../message/limits.js';
import type { FateItem } from '../../store/items.js';
import { groupBy } from '../../support/lists.js';
import type { DlqAccess } from './access.js';
import { confirmedSelection, type Preview } from './browse.js';
import { type Commit, commitIn } from './committed.js';
import { type DestinationOf, destinations } from './destinations.js';
import { withEditTrace } from './edit-trace.js';
import { isExport, toExportLine } from './export.js';
import { scanInOrder } from './fifo/scan-in-order.js';
import { type Finished, finishedOf } from './finished-steps.js';
import { dependsOnSteps, resume, stepsAtStake, warningOf } from './keep-steps.js';
import { edit } from './payload.js';
import { type Cause, type Problem, Unsendable } from './problems.js';
import type { Queue } from './queue.js';
import { Recorder } from './recorder.js';
import { Removals } from './removals.js';
import { isRemembered, resendAttributes } from './resend.js';
import { type Checked, type Pasts, ResendGuard } from './resend-guard.js';
import { openDeadLetterQueue, type Received, type ScanOptions, type ScanResult } from './scan.js';
import type { Selection } from './selection.js';
import { Sender, type SendRequest } from './sender.js';
import { subjectOf, type Verdict } from './verdict.js';
import { type KeyWatch, watchesOf } from './watches.js';

export interface RedriveOptions extends ScanOptions {
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly outOfOrder?: boolean;
  /** Lets an edited message resume its finished steps, and the handler of a `StepsChanged` letter pass them by. */
  readonly keepSteps?: boolean;
  readonly rate?: number;
  /** For a selection of one. */
  readonly replacement?: Replacement;
  readonly onVerdict: (verdict: Verdict) => void;
  /** For progress and for following a message. Its verdict waits for the delete, which may come much later. */
  readonly onSend?: (letterId: string, fate: FateItem) => void;
}

export interface Replacement {
  /** Takes the place of the body, or of the payload that it points to. */
  readonly body: string;
  /** Must have the original's export line on the disk before it resolves. Nothing is sent until then. */
  saveOriginal(line: string): Promise<void>;
}

interface Plan extends SendRequest, Checked {
  /** As it is in the DLQ. `letter` is what is sent. */
  readonly original: DeadLetter;
  readonly to: string;
  readonly isEdited: boolean;
  readonly isHome: boolean;
  /** Set if its steps had a say. */
  readonly finished?: Finished;
}

/** Sends each selected dead letter and only then deletes it, so a crash leaves a second copy and never none. */
export async function redrive(access: DlqAccess, selection: Selection, options: RedriveOptions): Promise<ScanResult> {
  const dlq = await openDeadLetterQueue(access);
  const run = new Redrive(access, dlq, await destinations(access, dlq, options.to), options);
  const scanning = scanInOrder(access, dlq, selection, {
    ...options,
    wholeGroups: options.wholeGroups || !options.dryRun,
    visit: (received) => run.move(received),
    hasSent: (transportId) => run.sentIds.has(transportId),
  });
  return { ...(await run.removals.after(scanning)), unguarded: run.guard.problem };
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
  readonly #recorder: Recorder;
  readonly removals: Removals;
  readonly guard: ResendGuard;

  constructor(
    private readonly access: DlqAccess,
    private readonly dlq: Queue,
    private readonly destinationOf: DestinationOf,
    private readonly options: RedriveOptions,
  ) {
    this.#sender = new Sender(access.sqs, options.rate, options.signal);
    this.#recorder = new Recorder(access);
    this.guard = new ResendGuard(access, options.force);
    this.removals = new Removals(this.#recorder, options.onVerdict);
  }

  async move(received: Received): Promise<void> {
    const lanes = groupBy(received.letters, (letter) => this.#laneOf(letter));
    const moved = new Map<DeadLetter, Verdict>();
    const { selected } = received;
    const [found, watches, pasts] = await Promise.all([
      this.#lookUp(selected),
      this.#watchesOf(selected),
      this.guard.pastsOf(selected, () => this.options.replacement !== undefined),
    ]);
    try {
      // A later entry of one call can overtake a failed one, so each round takes one message of a FIFO group.
      for (let round = 0; lanes.some((lane) => lane[round]); round++) {
        const heads = lanes.flatMap((lane) => lane[round] ?? []);
        const plans = await Promise.all(
          heads.map((letter) =>
            this.#plan(letter, selected.includes(letter), pasts, found.get(letter), watches.get(letter)),
          ),
        );
        if (this.options.dryRun) for (const plan of plans.flat()) this.#preview(plan, found.get(plan.original));
        else
          for (const requests of groupBy(plans.flat(), ({ queueUrl }) => queueUrl)) await this.#send(requests, moved);
      }
    } finally {
      await this.removals.remove(received, moved);
    }
  }

  /** Reads the store for the letters that need it, all in one request. */
  #lookUp(letters: readonly DeadLetter[]): Promise<Map<DeadLetter, Finished>> {
    const { replacement, keepSteps, dryRun, to } = this.options;
    const intent = { isEdited: replacement !== undefined, keepSteps };
    const needed = letters.filter((letter) => dryRun || to !== undefined || dependsOnSteps(letter, intent));
    return finishedOf(this.access, needed);
  }

  /** Only a letter that is too old without its watch costs a read. A watch that cannot be read vouches for nothing. */
  #watchesOf(letters: readonly DeadLetter[]): Promise<Map<DeadLetter, KeyWatch>> {
    const old = letters.filter((letter) => !isRemembered(Date.parse(letter.firstSentAt), this.#retentionsOf(letter)));
    return watchesOf(this.access, old).catch(() => new Map());
  }

  #retentionsOf({ failure }: DeadLetter): (number | undefined)[] {
    return [this.access.consumer.retentionSeconds, failure?.store.retentionSeconds];
  }

  /** No plan for a message that stays. */
  async #plan(
    letter: DeadLetter,
    isSelected: boolean,
    pasts: Pasts,
    found?: Finished,
    watched?: KeyWatch,
  ): Promise<Plan[]> {
    const { replacement, force, outOfOrder, dryRun, keepSteps } = this.options;
    if (!isSelected) {
      if (!outOfOrder) this.#block(letter, 'is not selected', 'behind-unselected');
      return [];
    }
    const blocked = this.#blocked.get(this.#laneOf(letter));
    if (blocked) {
      this.#stay(letter, blocked);
      return [];
    }
    let finished: Finished | undefined;
    try {
      if (replacement && isExport(replacement.body))
        throw new Unsendable('The new body is an exported dead letter.', 'export-as-body');
      const destination = await this.destinationOf(letter);
      const { queue, isHome } = destination;
      const { letter: replaced, upload } = await edit(this.access, letter, replacement?.body ?? letter.body, queue);
      const isEdited = replaced.body !== letter.body;
      const guarded = await this.guard.check(letter, destination, {
        pasts,
        found,
        edited: isEdited ? replaced : undefined,
      });
      const intent = { isEdited, keepSteps };
      const edited = isEdited ? withEditTrace(replaced, await this.access.identity?.()) : letter;
      finished = stepsAtStake(letter, found, intent, isHome);
      const { letter: sent, allow } = finished ? resume(edited, finished, intent) : { letter: edited };
      const attributes = resendAttributes(sent, {
        destination: queue,
        retentions: this.#retentionsOf(letter),
        watch: isHome && !isEdited ? watched : undefined,
        failure: isHome ? letter.failure : undefined,
        force,
      });
      if (!dryRun) {
        if (isEdited) await replacement?.saveOriginal(toExportLine(this.access, letter));
        await upload?.();
        await allow?.();
      }
      const request = { letter: sent, attributes, queueUrl: queue.url };
      return [{ ...request, ...guarded, original: letter, to: queue.name, isEdited, isHome, finished }];
    } catch (error) {
      if (!(error instanceof Unsendable)) throw error;
      this.#stay(letter, error.problem, finished);
      return [];
    }
  }

  #preview({ original: letter, to, isEdited, isHome, risk, finished }: Plan, atSource: Finished | undefined): void {
    const found = isHome ? atSource : undefined;
    const stored = commitIn(found?.record ?? {}, letter);
    // The fingerprint is the old body's, which a new one is meant to differ from.
    const commit: Commit =
      stored.state === 'committed' && isEdited ? { state: 'other-payload', differences: ['payload'] } : stored;
    const warning = found && !this.options.keepSteps ? warningOf(letter, found) : undefined;
    this.options.onVerdict({ ...subjectOf(letter, finished), outcome: 'would-move', to, warning, risk, ...commit });
  }

  async #send(plans: readonly Plan[], moved: Map<DeadLetter, Verdict>): Promise<void> {
    // Noted first: the message can be back in the DLQ before the reply is here.
    for (const { letter } of plans) this.sentIds.add(letter.transportId);
    await this.guard.send(this.#sender, plans, (plan, { error, maybeSent, messageId }) => {
      const { original: letter, to, attributes } = plan;
      const edited = plan.isEdited || undefined;
      if (error !== undefined) return this.#stay(letter, { text: error }, undefined, { maybeSent, edited });
      moved.set(letter, { ...subjectOf(letter, plan.finished), outcome: 'moved', to, edited });
      // The consumer knows a redriven message by its age, and records no fate of one that had no room for that.
      const next = attributeValue(attributes, FIRST_SENT_ATTRIBUTE) && messageId;
      const fate = this.#recorder.add(letter, { state: 'redriven', to, next });
      this.options.onSend?.(letter.id, fate);
    });
  }

  #stay(letter: DeadLetter, why: Problem, finished?: Finished, ofSend?: { maybeSent?: true; edited?: true }): void {
    this.#block(letter, 'stays');
    this.options.onVerdict({ ...subjectOf(letter, finished), outcome: 'stays', why, ...ofSend });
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
