import { browse, confirmedSelection, findOne, unseenText } from '../operations/browse.js';
import { toExportLine } from '../operations/export-line.js';
import type { DeadLetter } from '../operations/letter.js';
import { type RedriveOptions, redrive, type Verdict } from '../operations/redrive.js';
import { openDeadLetterQueue, scan } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import { leftovers, Tally } from '../operations/tally.js';
import type { Target } from '../operations/target.js';
import { type DlqOptions, openTarget, report, scanning, selectionOf } from './dlq-target.js';
import { editBody } from './editor.js';
import { withExportFile } from './export-file.js';
import { readBody } from './files.js';
import { confirm, counted, jsonLine, note, print, printable, requireTerminal } from './terminal.js';

interface ChangeOptions extends DlqOptions, Pick<RedriveOptions, 'to' | 'dryRun' | 'force' | 'outOfOrder' | 'rate'> {
  readonly all?: boolean;
  readonly yes?: boolean;
  readonly edit?: boolean;
  readonly bodyFile?: string;
}

function chosen(options: ChangeOptions): Selection {
  const selection = selectionOf(options);
  if (!options.all && Object.values(selection).every((part) => part === undefined)) {
    throw new Error('Choose dead letters with --id, --reason, --match or --since, or pass --all.');
  }
  if (!options.yes && !options.dryRun) requireTerminal();
  return selection;
}

export async function redriveLetters(options: ChangeOptions): Promise<void> {
  let selection = chosen(options);
  let body = options.bodyFile === undefined ? undefined : await readBody(options.bodyFile);
  const target = await openTarget(options);
  if (options.edit || body !== undefined) {
    // It is found and let go first, so that it is not hidden while somebody types.
    const letter = await scanning('Searching', (progress) => findOne(target, selection, progress));
    selection = { ids: [letter.id] };
    body ??= await editBody(letter.body);
  }
  if (!options.yes && !options.dryRun) selection = await previewAndAsk(target, selection, { ...options, body });

  const tally = new Tally();
  function onVerdict(verdict: Verdict): void {
    tally.add(verdict);
    // A closed pipe stops the scan through its signal.
    if (options.json) print([jsonLine(verdict)]).catch(() => {});
  }
  const result = await scanning(options.dryRun ? 'Checking' : 'Redriving', (progress) =>
    redrive(target, selection, { ...options, ...progress, body, onVerdict }),
  ).finally(async () => {
    const remarks = tally.remarks();
    if (!options.json) await print(remarks.flatMap(({ text, problem }) => (problem ? [] : printable(text))));
    report(remarks.filter(({ problem }) => problem));
  });
  if (result.selected === 0) note(`No dead letter in ${result.queue.name} matches.`);
  // What a dry run cannot see yet is no failure: the redrive itself gets to it.
  const hidden = options.dryRun && unseenText(result);
  report(leftovers(result).map(({ text, problem }) => ({ text, problem: problem && text !== hidden })));
}

async function previewAndAsk(
  target: Target,
  selection: Selection,
  options: Omit<RedriveOptions, 'onVerdict'>,
): Promise<Selection> {
  const tally = new Tally();
  const ids: string[] = [];
  function onVerdict(verdict: Verdict): void {
    tally.add(verdict);
    ids.push(verdict.id);
  }
  const preview = await scanning('Checking', (progress) =>
    redrive(target, selection, { ...options, ...progress, dryRun: true, onVerdict }),
  );
  for (const { text } of [...tally.remarks(), ...leftovers(preview)]) note(text);
  if (tally.moving === 0) throw new Error('There is nothing to redrive.');
  const confirmed = confirmedSelection(selection, preview, ids);
  await confirm(`Redrive ${amount(tally.moving, confirmed)}?`);
  return confirmed;
}

function amount(count: number, confirmed: Selection): string {
  return `${counted(count, 'dead letter')}${confirmed.ids ? '' : ' and the hidden ones that match'}`;
}

export async function discardLetters(options: ChangeOptions): Promise<void> {
  let selection = chosen(options);
  const target = await openTarget(options);
  const path = options.output ?? `discarded-${new Date().toISOString().replace(/[-:.]/g, '')}.jsonl`;
  if (!options.yes) {
    const ids: string[] = [];
    const collect = (letters: readonly DeadLetter[]): void => void ids.push(...letters.map(({ id }) => id));
    const preview = await scanning('Counting', (progress) => browse(target, selection, collect, progress));
    for (const { text } of leftovers(preview)) note(text);
    if (ids.length === 0) throw new Error('There is nothing to discard.');
    selection = confirmedSelection(selection, preview, ids);
    await confirm(`Save ${amount(ids.length, selection)} to ${path} and delete them from ${preview.queue.name}?`);
  }
  const queue = await openDeadLetterQueue(target);
  let saved = 0;
  const result = await withExportFile(path, (write) =>
    scanning('Discarding', (progress) =>
      scan(target, queue, selection, {
        ...progress,
        visit(batch) {
          write(batch.selected.map((letter) => jsonLine(toExportLine(letter, target.consumer.retentionSeconds))));
          saved += batch.selected.length;
          return batch.delete(batch.selected);
        },
      }),
    ).finally(() => print([printable(`Saved ${counted(saved, 'dead letter')} to ${path}.`)])),
  );
  await print([`Deleted ${saved - result.undeleted} from ${queue.name}.`]);
  report(leftovers(result));
}
