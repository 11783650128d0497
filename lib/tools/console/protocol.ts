import type { Pointer } from '../../message/payloads.js';
import type { Fact } from '../operations/facts.js';
import type { FailureGroup } from '../operations/groups.js';
import type { DeadLetter } from '../operations/letter.js';
import type { Outage } from '../operations/outage.js';
import type { Pending } from '../operations/pending.js';
import type { Selection } from '../operations/selection.js';
import type { Remark } from '../operations/tally.js';

// What the server and the page say to each other. Types alone, so that the page bundles none of the server.

export interface ConsumerStatus {
  readonly name: string;
  readonly fifo: boolean;
  readonly queued?: number;
  readonly dead?: number;
  readonly error?: string;
  readonly outage?: Outage;
}

export interface Overview {
  /** The Region or endpoint, so that nobody mistakes production for a laptop. */
  readonly where: string;
  readonly consumers: readonly ConsumerStatus[];
}

/** The body stays text all the way to the page and back, so that no number in it is rounded. */
export interface ListedLetter extends Pick<DeadLetter, 'id' | 'reason' | 'error' | 'sentAt' | 'body' | 'failure'> {
  readonly group: string;
  readonly facts: readonly Fact[];
  /** Where the payload is, if it is in S3. */
  readonly pointer?: Pointer;
}

export interface Listing {
  readonly total: number;
  readonly timeline: { readonly start: number; readonly stepMs: number; readonly steps: number };
  readonly groups: readonly (FailureGroup & { readonly perStep: readonly number[] })[];
  /** Some of each group, newest first. */
  readonly letters: readonly ListedLetter[];
  readonly remarks: readonly Remark[];
}

export interface RedriveRequest {
  readonly selection: Selection;
  readonly dryRun: boolean;
  readonly body?: string;
  readonly to?: string;
  readonly force?: boolean;
  readonly outOfOrder?: boolean;
  readonly rate?: number;
}

export interface RedriveReport {
  readonly moving: number;
  readonly remarks: readonly Remark[];
  /** After a dry run: the selection that redrives just what it showed. */
  readonly confirmed?: Selection;
}

export interface PendingListing {
  readonly items: readonly Pending[];
  readonly remarks: readonly Remark[];
}

export interface Progress {
  readonly read: number;
  readonly depth: number;
}

/** Every reply is JSON Lines: any number of `progress` lines, then a `result` or an `error`. */
export type Reply<T> = { readonly progress: Progress } | { readonly result: T } | { readonly error: string };
