import { isFifo } from '../../message/limits.js';
import type { DlqAccess } from './access.js';
import type { DeadLetter } from './letter.js';
import { OperationError } from './problems.js';
import { openDeadLetterQueue, type ScanOptions, type ScanResult, scan } from './scan.js';
import type { Selection } from './selection.js';

export interface Preview extends ScanResult {
  /** The selection that takes just what the preview showed. */
  readonly confirmed: Selection;
}

const LAG = "SQS's count can also lag a minute behind deletes.";

/** Hands over the selected dead letters, a batch at a time, and changes nothing. */
export async function browse(
  access: DlqAccess,
  selection: Selection,
  onLetters: (letters: readonly DeadLetter[]) => Promise<void> | void,
  options: ScanOptions,
): Promise<ScanResult> {
  const queue = await openDeadLetterQueue(access);
  return scan(access, queue, selection, { ...options, visit: ({ selected }) => onLetters(selected) });
}

export async function findOne(access: DlqAccess, selection: Selection, options: ScanOptions): Promise<DeadLetter> {
  let found: DeadLetter | undefined;
  const keep = (letters: readonly DeadLetter[]): void => {
    found ??= letters[0];
  };
  const result = await browse(access, selection, keep, options);
  if (found && result.selected === 1) return found;
  if (found) {
    throw new OperationError({
      text: `${result.selected} dead letters match, and this takes one.`,
      cause: 'several-match',
    });
  }
  throw new Error(`No dead letter in ${result.queue.name} matches. ${unseenText(result) ?? ''}`.trim());
}

export function unseenText({ unseen, queue }: ScanResult): string | undefined {
  if (unseen === 0) return undefined;
  const more = `About ${unseen} more ${unseen === 1 ? 'is' : 'are'}`;
  return isFifo(queue.url)
    ? `${more} hidden behind the first ten of their group, or held by another reader. A FIFO queue shows them as those ahead are redriven or discarded. ${LAG}`
    : `${more} held by another reader (a killed run's return within 15 minutes), or past the 120,000 that SQS shows at once. ${LAG}`;
}

/**
 * What an operator agrees to after a preview: the messages that it showed, and not those that have come since.
 * What hides in a FIFO group has no id yet, so there the time has to do.
 */
export function confirmedSelection(selection: Selection, preview: ScanResult, ids: readonly string[]): Selection {
  const hasHidden = preview.unseen > 0 && isFifo(preview.queue.url);
  return hasHidden ? { ...selection, until: preview.queue.readAt } : { ids };
}
