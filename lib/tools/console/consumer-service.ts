import type { LimitFunction } from 'p-limit';
import { pointerOf } from '../../keeper/letter.js';
import { attributeValue, EDIT_ATTRIBUTE } from '../../message/attributes.js';
import type { Pointer } from '../../message/payloads.js';
import type { FateItem } from '../../store/items.js';
import type { SeenCall } from '../../store/progress.js';
import type { DlqAccess } from '../operations/access.js';
import { previewSettle, settle, settlementOf } from '../operations/calls.js';
import { type Claimant, commitOf, placeOf, refuseOthersCalls } from '../operations/committed.js';
import { factsOf } from '../operations/facts.js';
import { type Followed, follow } from '../operations/follow.js';
import { readPayload } from '../operations/payload.js';
import { OperationError, withRemedy } from '../operations/problems.js';
import { done, type Remark } from '../operations/result.js';
import { giveUpOn } from '../operations/retrying.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Verdict } from '../operations/verdict.js';
import { ACTIONS } from './actions.js';
import { listLetters } from './listing.js';
import type {
  ActionRequest,
  CommitReply,
  Departure,
  Listing,
  ListingRequest,
  OpenedLetter,
  ReadingStatus,
  Report,
} from './protocol.js';
import type { Readings } from './readings.js';
import { REMEDIES } from './remedies.js';

/** The reason with which a call is aborted when its page has gone. */
export const PAGE_GONE = new Error('The page has gone.');

/** What the page can do with one consumer and its DLQ. */
export class ConsumerService {
  readonly #stopping = new AbortController();
  /** The last redrive's own record, so that its message can be followed even if the store did not take that. */
  #lastSent: { readonly id: string; readonly fate: FateItem } | undefined;
  #unheard: readonly Remark[] | undefined;

  /** All that scans a DLQ goes through `inTurn`, since two scans would hide its messages from each other. */
  constructor(
    private readonly access: DlqAccess,
    private readonly inTurn: LimitFunction,
    private readonly readings: Readings,
    private readonly directory: string,
  ) {}

  giveUp(messageId: string): ReturnType<typeof giveUpOn> {
    const { store, consumer } = this.access;
    if (!store) throw new Error("This console was not started with the consumer's store.");
    return giveUpOn(store, consumer.name, messageId);
  }

  /** Starts to read the DLQ afresh, unless that is under way. */
  read(wholeGroups = false): ReadingStatus {
    return this.readings.start(this.access, { wholeGroups, signal: this.#stopping.signal }, this.inTurn).status;
  }

  /** Null if that reading is no longer kept. */
  async letters(readingId: string, request: ListingRequest): Promise<Listing | null> {
    const reading = this.readings.get(this.#dlqUrl, readingId);
    return reading ? { ...(await listLetters(reading, request)), unheard: this.#unheard } : null;
  }

  /** Null if it is not among those that have been read. */
  letter(readingId: string, id: string): OpenedLetter | Departure | null {
    const departure = this.readings.departureOf(this.#dlqUrl, id);
    if (departure) return departure;
    const letter = this.readings.get(this.#dlqUrl, readingId)?.find(id);
    if (!letter) return null;
    const { reason, error, body, failure, transportId } = letter;
    const edit = attributeValue(letter.attributes, EDIT_ATTRIBUTE);
    return { id, reason, error, body, failure, transportId, edit, facts: factsOf(letter), pointer: pointerOf(body) };
  }

  async commit(letter: Claimant): Promise<CommitReply> {
    const { problem, ...commit } = await commitOf(this.access, letter);
    return { ...commit, why: problem && withRemedy(problem, REMEDIES) };
  }

  async settle(letter: Claimant, call: SeenCall, result: string | undefined, dryRun: boolean): Promise<Remark[]> {
    const place = placeOf(this.access, letter.failure?.store);
    if (!place) throw new Error("The dead letter names no key in this consumer's store.");
    await refuseOthersCalls(place, letter);
    const settlement = settlementOf(result);
    return dryRun ? (await previewSettle(place, call, settlement)).map(done) : [await settle(place, call, settlement)];
  }

  async payload(pointer: Pointer): Promise<string> {
    const read = await readPayload(this.access, pointer);
    if ('problem' in read) throw new OperationError(read.problem);
    return read.text;
  }

  async act(action: keyof typeof ACTIONS, request: ActionRequest, options: ScanOptions): Promise<Report> {
    const { access, directory } = this;
    const isOne = request.selection.ids?.length === 1;
    if (request.body !== undefined && !isOne) throw new Error('A new body is for one message.');
    const onSend = (id: string, fate: FateItem): void => {
      this.#lastSent = { id, fate };
    };
    const onVerdict = ({ id, outcome, leftInDlq }: Verdict): void => {
      if ((outcome === 'moved' || outcome === 'discarded') && !leftInDlq)
        this.readings.remove(this.#dlqUrl, id, { departed: outcome, at: Date.now() });
    };
    return this.inTurn(async () => {
      const report = await ACTIONS[action](request, { ...options, access, directory, onVerdict, onSend });
      const heading = { text: `The page was left during the last ${action}.`, incomplete: true };
      if (!request.dryRun)
        this.#unheard = options.signal?.reason === PAGE_GONE ? [heading, ...report.remarks] : undefined;
      return report;
    });
  }

  /** Null if no redrive or discard of that letter is on record. */
  async fate(id: string): Promise<Followed | null> {
    return (await follow(this.access, id, this.#lastSent?.id === id ? this.#lastSent.fate : undefined)) ?? null;
  }

  /** Resolves once every message that was being read is visible again. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.inTurn(() => this.readings.close(this.#dlqUrl));
  }

  get #dlqUrl(): string {
    return this.access.consumer.deadLetterQueueUrl;
  }
}
