import { attributeValue, FIRST_SENT_ATTRIBUTE } from '../../../message/attributes.js';
import { isFifo, MAX_BATCH_ENTRIES } from '../../../message/limits.js';
import { groupBy } from '../../../support/lists.js';
import type { DlqAccess } from '../access.js';
import type { DeadLetter } from '../letter.js';
import type { Queue } from '../queue.js';
import { type Received, type ScanResult, scan, type Visitor } from '../scan.js';
import { missingIds, type Selection, selector } from '../selection.js';
import { arrivalOf } from './arrival.js';
import { Group } from './group.js';
import { inOriginalOrder, type Member, needsCopy } from './order.js';
import { Requeue } from './requeue.js';

/**
 * A scan that shows each FIFO group in its original order. SQS shows only the first ten of a group, and a message
 * whose redrive has failed is at the back. So with `wholeGroups`, a group that may be longer is moved through the
 * DLQ once to learn what it holds, and again as far as it takes to bring each message to the front in its turn.
 * The messages are in the DLQ throughout and carry all that their order depends on, so a kill loses neither.
 */
export function scanInOrder(
  access: DlqAccess,
  dlq: Queue,
  selection: Selection,
  visitor: Visitor,
): Promise<ScanResult> {
  if (!isFifo(dlq.url)) return scan(access, dlq, selection, visitor);
  if (visitor.wholeGroups) return new WholeGroupScan(access, dlq, selection, visitor).run();
  return scan(access, dlq, selection, {
    ...visitor,
    visit(received) {
      const letters = byGroup(received.letters)
        .flatMap((visible) => inOriginalOrder(visible.map((letter) => ({ ...memberOf(received, letter), letter }))))
        .map(({ letter }) => letter);
      return visitor.visit({
        ...received,
        letters,
        selected: letters.filter((one) => received.selected.includes(one)),
      });
    },
  });
}

function byGroup(letters: readonly DeadLetter[]): DeadLetter[][] {
  return groupBy(letters, ({ groupId }) => groupId ?? '');
}

function memberOf(received: Received, letter: DeadLetter): Member {
  return {
    ...arrivalOf(received.messageOf(letter)),
    firstSentAt: Date.parse(letter.firstSentAt),
    isTimed: letter.failure !== undefined || attributeValue(letter.attributes, FIRST_SENT_ATTRIBUTE) !== undefined,
  };
}

class WholeGroupScan {
  readonly #groups = new Map<string | undefined, Group>();
  readonly #unfinished = new Set<Group>();
  /** The groups that are taken for whole on the word of one receive, and of SQS's count. */
  readonly #presumed = new Set<Group>();
  readonly #late = new Set<string>();
  readonly #blocked = new Map<string | undefined, string>();
  readonly #found: string[] = [];
  readonly #selects: (letter: DeadLetter) => boolean;
  readonly #requeue: Requeue;

  constructor(
    private readonly access: DlqAccess,
    private readonly dlq: Queue,
    private readonly selection: Selection,
    private readonly visitor: Visitor,
  ) {
    this.#selects = selector(selection);
    this.#requeue = new Requeue(access.sqs, dlq);
  }

  async run(): Promise<ScanResult> {
    const { access, dlq, selection } = this;
    const { signal, onProgress } = this.visitor;
    const note = (received: Received): void => {
      for (const letter of received.letters) this.#note(received, letter);
    };
    const look = await scan(access, dlq, {}, { signal, onProgress, visit: note });
    const hasFoundAll = this.#chooseGroups(look.read === dlq.depth);
    const { undeleted } = await scan(
      access,
      dlq,
      {},
      {
        signal,
        onProgress: () => onProgress?.(this.#found.length, Math.max(dlq.depth, this.#found.length)),
        isLate: (letter) => this.#isOfLateGroup(letter),
        isDone: () => this.#unfinished.size === 0 && (hasFoundAll || look.read === dlq.depth),
        visit: (received) => this.#visit(received),
      },
    );

    const groups = [...this.#groups.values()];
    const read = groups.reduce((sum, { entries }) => sum + entries.length, 0);
    const unreached = groups.reduce((sum, group) => sum + group.unreached, 0);
    const missing = missingIds(selection, this.#found);
    const unread = selection.ids && missing.length === 0 ? 0 : Math.max(0, dlq.depth - read);
    const late = Math.max(look.late, this.#late.size);
    return {
      queue: dlq,
      read,
      selected: this.#found.length,
      unseen: unread + unreached,
      mayHide: false,
      blocked: [...this.#blocked.values()],
      late,
      missing,
      undeleted,
    };
  }

  #note(received: Received, letter: DeadLetter): void {
    this.#groupOf(letter).add({ ...memberOf(received, letter), isSelected: this.#selects(letter) });
  }

  #groupOf({ groupId }: DeadLetter): Group {
    return this.#groups.get(groupId) ?? this.#open(groupId);
  }

  #open(groupId: string | undefined): Group {
    const group = new Group();
    this.#groups.set(groupId, group);
    this.#unfinished.add(group);
    return group;
  }

  /** Decides, after a first look, which groups must be read to their end. Returns whether it saw every id asked for. */
  #chooseGroups(hasSeenAll: boolean): boolean {
    const selected = [...this.#groups.values()].flatMap(({ entries }) =>
      entries.filter(({ isSelected }) => isSelected),
    );
    const hasFoundAll =
      this.selection.ids !== undefined &&
      missingIds(
        this.selection,
        selected.map(({ id }) => id),
      ).length === 0;
    for (const [groupId, group] of this.#groups) {
      const mayBeLonger = !hasSeenAll || group.entries.length >= MAX_BATCH_ENTRIES;
      const mustBeRead = group.unreached > 0 ? mayBeLonger || needsCopy(group.entries) : mayBeLonger && !hasFoundAll;
      if (mustBeRead) this.#open(groupId);
      else group.markWhole();
      if (mustBeRead || group.isFinished) this.#unfinished.delete(group);
      else this.#presumed.add(group);
    }
    return hasFoundAll;
  }

  #isOfLateGroup({ id, groupId, sentAt }: DeadLetter): boolean {
    const isLate = !this.#groups.has(groupId) && Date.parse(sentAt) > this.dlq.readAt;
    if (isLate) this.#late.add(id);
    return isLate;
  }

  async #visit(received: Received): Promise<void> {
    const turns = byGroup(received.letters).flatMap((visible) => this.#turnsAmong(received, visible));
    const originals = new Map(turns.map((letter) => [this.#withItsTime(letter), letter]));
    const originalOf = (letter: DeadLetter): DeadLetter => originals.get(letter) as DeadLetter;
    const letters = [...originals.keys()];
    const selected = letters.filter(this.#selects);
    const kept = new Set(received.letters);
    this.#found.push(...selected.map(({ id }) => id));
    if (letters.length > 0) {
      await this.visitor.visit({
        letters,
        selected,
        messageOf: (letter) => received.messageOf(originalOf(letter)),
        delete: (done) => {
          for (const letter of done) {
            kept.delete(originalOf(letter));
            this.#groupOf(letter).hasLostOne = true;
          }
          return received.delete(done.map(originalOf));
        },
      });
    }
    const inTheWay = byGroup([...kept]).flatMap((visible) => (this.#mustMove(visible) ? visible : []));
    const refused = await this.#requeue.moveToBack(received, inTheWay, (letter) =>
      this.#groupOf(letter).firstSentAtOf(letter),
    );
    for (const [letter, error] of refused) {
      this.#unfinished.delete(this.#groupOf(letter));
      this.#blocked.set(
        letter.groupId,
        `Group ${letter.groupId} could not be read on, since the DLQ refused a copy of ${letter.id}: ${error}`,
      );
    }
  }

  #turnsAmong(received: Received, visible: readonly DeadLetter[]): DeadLetter[] {
    const group = this.#confirmedGroupOf(visible);
    if (!this.#unfinished.has(group)) {
      // A group that was of no interest may go on behind its first ten.
      for (const { id, sentAt } of visible)
        if (!group.has(id) && Date.parse(sentAt) > this.dlq.readAt) this.#late.add(id);
      return [];
    }
    for (const letter of visible) {
      if (!group.isWhole && this.#requeue.isOwnCopy(received.messageOf(letter))) group.markWhole();
      if (!group.isWhole) this.#note(received, letter);
      else if (!group.has(letter.id)) this.#late.add(letter.id);
    }
    const turns = group.takeTurns(visible);
    if (group.isFinished || group.isStuck(group.entries.length + this.#late.size)) this.#unfinished.delete(group);
    return turns;
  }

  /** A receive may bring fewer than there are, and the count may lag. So a second look must agree with the first. */
  #confirmedGroupOf(visible: readonly DeadLetter[]): Group {
    const [first] = visible as [DeadLetter];
    const group = this.#groupOf(first);
    const isSame = visible.length === group.entries.length && visible.every(({ id }) => group.has(id));
    if (!this.#presumed.delete(group) || isSame) return group;
    this.#unfinished.delete(group);
    return this.#open(first.groupId);
  }

  #withItsTime(letter: DeadLetter): DeadLetter {
    return { ...letter, firstSentAt: new Date(this.#groupOf(letter).firstSentAtOf(letter)).toISOString() };
  }

  /** One that a later message has passed moves too, if only so that its copy has the time that keeps it ahead. */
  #mustMove(kept: readonly DeadLetter[]): boolean {
    const group = this.#groupOf(kept[0] as DeadLetter);
    const hasNewTime = (letter: DeadLetter): boolean => group.firstSentAtOf(letter) < Date.parse(letter.firstSentAt);
    return this.#unfinished.has(group) || (group.hasLostOne && kept.some(hasNewTime));
  }
}
