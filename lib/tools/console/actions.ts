import { resolve } from 'node:path';
import type { DlqAccess } from '../operations/access.js';
import type { Preview } from '../operations/browse.js';
import { discard, previewDiscard } from '../operations/discard.js';
import { exportLetters } from '../operations/export.js';
import { exportFileName, type Save, withExportFile } from '../operations/export-file.js';
import { previewRedrive, type RedriveOptions, redrive } from '../operations/redrive.js';
import type { ScanOptions, ScanResult } from '../operations/scan.js';
import { leftovers, type Remark, Tally } from '../operations/tally.js';
import { counted } from '../operations/text.js';
import type { ActionRequest, Report } from './protocol.js';
import { explain, REMEDIES } from './remedies.js';

export interface ActionContext extends ScanOptions, Pick<RedriveOptions, 'onSent'> {
  readonly access: DlqAccess;
  /** Where copies are saved. */
  readonly directory: string;
}

/** A dry run's progress is how far it has read. A real one's is how many it has dealt with. */
export const ACTIONS = { redrive: redriveAction, discard: discardAction, export: exportAction };

const fact = (text: string): Remark => ({ text, incomplete: false });

export function endRemark(error: unknown, signal: AbortSignal | undefined): Remark {
  return { text: signal?.aborted ? 'Stopped before the end.' : `It broke off. ${explain(error)}`, incomplete: true };
}

/** What was done is told however the work ends. */
async function reportOf(
  work: Promise<ScanResult | Preview>,
  { signal }: ActionContext,
  soFar: () => Omit<Report, 'confirmed'>,
): Promise<Report> {
  const end = await work.then(
    (result) => ({
      remarks: leftovers(result, REMEDIES),
      confirmed: 'confirmed' in result ? result.confirmed : undefined,
    }),
    (error) => ({ remarks: [endRemark(error, signal)] }),
  );
  const { count, remarks } = soFar();
  return { ...end, count, remarks: [...remarks, ...end.remarks] };
}

function scanOptions({ dryRun, wholeGroups }: ActionRequest, context: ActionContext, count: () => number): ScanOptions {
  const { signal, onProgress } = context;
  return { signal, wholeGroups, onProgress: dryRun ? onProgress : () => onProgress?.(count(), 0) };
}

function redriveAction(request: ActionRequest, context: ActionContext): Promise<Report> {
  const { selection, body, dryRun } = request;
  const tally = new Tally(REMEDIES, ({ id, key }) => key ?? id);
  const saved: Remark[] = [];
  async function saveOriginal(line: string): Promise<void> {
    const path = resolve(context.directory, exportFileName('edited'));
    await withExportFile(path, (save) => save([line]));
    saved.push(fact(`Saved the original to ${path}.`));
  }
  const options: RedriveOptions = {
    ...request,
    ...scanOptions(request, context, () => tally.moving),
    replacement: body === undefined ? undefined : { body, saveOriginal },
    onSent: context.onSent,
    onVerdict(verdict) {
      tally.add(verdict);
      if (!dryRun) context.onProgress?.(tally.moving, 0);
    },
  };
  return reportOf((dryRun ? previewRedrive : redrive)(context.access, selection, options), context, () => {
    const none = tally.moving === 0 ? [fact(dryRun ? 'None that could be read would move.' : 'None moved.')] : [];
    return { count: tally.moving, remarks: [...none, ...tally.remarks(), ...saved] };
  });
}

function discardAction(request: ActionRequest, context: ActionContext): Promise<Report> {
  if (request.dryRun) return countAction(request, context, 'saved to a file and then deleted');
  let deleted = 0;
  const options = {
    ...scanOptions(request, context, () => deleted),
    onDeleted(count: number): void {
      deleted += count;
    },
  };
  async function work(save: Save): Promise<ScanResult> {
    const result = await discard(context.access, request.selection, save, options);
    deleted -= result.undeleted;
    return result;
  }
  return toFile('discarded', context, work, () => [fact(`Deleted ${deleted.toLocaleString('en')} from the DLQ.`)]);
}

function exportAction(request: ActionRequest, context: ActionContext): Promise<Report> {
  if (request.dryRun) return countAction(request, context, 'saved to a file, and stay in the DLQ');
  const work = (save: Save, saved: () => number): Promise<ScanResult> =>
    exportLetters(context.access, request.selection, save, scanOptions(request, context, saved));
  return toFile('exported', context, work, () => []);
}

function countAction(request: ActionRequest, context: ActionContext, fate: string): Promise<Report> {
  let count = 0;
  const work = previewDiscard(
    context.access,
    request.selection,
    scanOptions(request, context, () => count),
  ).then((preview) => {
    count = preview.selected;
    return preview;
  });
  const text = (): string =>
    `${counted(count, 'dead letter')} would be ${fate}. The file goes to ${resolve(context.directory)}.`;
  return reportOf(work, context, () => ({
    count,
    remarks: count > 0 ? [fact(text())] : [fact('None that could be read matches.')],
  }));
}

function toFile(
  kind: 'discarded' | 'exported',
  context: ActionContext,
  work: (save: Save, saved: () => number) => Promise<ScanResult>,
  more: () => Remark[],
): Promise<Report> {
  const path = resolve(context.directory, exportFileName(kind));
  let count = 0;
  const saving = withExportFile(path, (save) =>
    work(
      (lines) => {
        save(lines);
        count += lines.length;
      },
      () => count,
    ),
  );
  const saved = (): string => (count > 0 ? `Saved ${counted(count, 'dead letter')} to ${path}.` : 'None was saved.');
  return reportOf(saving, context, () => ({ count, remarks: [fact(saved()), ...more()] }));
}
