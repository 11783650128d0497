import type { DlqAccess } from './access.js';
import { browse, confirmedSelection, type Preview } from './browse.js';
import { toExportLine } from './export.js';
import type { Save } from './export-file.js';
import { scanInOrder } from './fifo/scan-in-order.js';
import { openDeadLetterQueue, type ScanOptions, type ScanResult } from './scan.js';
import type { Selection } from './selection.js';

export async function previewDiscard(access: DlqAccess, selection: Selection, options: ScanOptions): Promise<Preview> {
  const ids: string[] = [];
  const result = await browse(access, selection, (letters) => void ids.push(...letters.map(({ id }) => id)), options);
  return { ...result, confirmed: confirmedSelection(selection, result, ids) };
}

/** Deletes a dead letter only after `save` has returned, so `save` must have its export line on the disk by then. */
export async function discard(
  access: DlqAccess,
  selection: Selection,
  save: Save,
  options: ScanOptions & { readonly onDeleted?: (count: number) => void },
): Promise<ScanResult> {
  return scanInOrder(access, await openDeadLetterQueue(access), selection, {
    ...options,
    wholeGroups: true,
    async visit(received) {
      save(received.selected.map((letter) => toExportLine(access, letter)));
      await received.delete(received.selected);
      options.onDeleted?.(received.selected.length);
    },
  });
}
