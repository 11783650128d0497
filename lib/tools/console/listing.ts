import { messageBytes } from '../../message/limits.js';
import type { DlqAccess } from '../operations/access.js';
import { browse } from '../operations/browse.js';
import { factsOf } from '../operations/facts.js';
import { FailureGroups } from '../operations/groups.js';
import type { DeadLetter } from '../operations/letter.js';
import { pointerOf } from '../operations/payload.js';
import type { ScanOptions } from '../operations/scan.js';
import type { Selection } from '../operations/selection.js';
import { leftovers } from '../operations/tally.js';
import type { ListedLetter, Listing } from './protocol.js';
import { REMEDIES } from './remedies.js';

// The counts take in every dead letter. The page gets a sample, and a search finds the rest.
const MOST_GROUPS = 100;
const MOST_PER_GROUP = 100;
const MOST_LETTERS = 1000;
const MOST_BYTES = 16 * 1024 * 1024;

const STEPS = 48;
const STEP_MINUTES = [1, 2, 5, 10, 30, 60, 120, 240, 480, 1440];

export async function listLetters(access: DlqAccess, selection: Selection, options: ScanOptions): Promise<Listing> {
  const groups = new FailureGroups();
  const times = new Map<string, number[]>();
  const letters: ListedLetter[] = [];
  let bytes = 0;

  function add(letter: DeadLetter): void {
    const { id: group, count } = groups.add(letter);
    if (count === 1) times.set(group, []);
    times.get(group)?.push(Date.parse(letter.sentAt));
    if (count > MOST_PER_GROUP || letters.length >= MOST_LETTERS || bytes > MOST_BYTES) return;
    bytes += messageBytes(letter.body, letter.attributes);
    const { id, reason, error, sentAt, body, failure } = letter;
    letters.push({ id, reason, error, sentAt, body, failure, group, facts: factsOf(letter), pointer: pointerOf(body) });
  }

  const result = await browse(access, selection, (batch) => batch.forEach(add), options);
  const all = groups.largestFirst();
  const timeline = timelineOf([...times.values()].flat());
  const omitted = {
    text: `${all.length - MOST_GROUPS} smaller groups are not shown. Search for them.`,
    incomplete: false,
  };
  return {
    total: result.selected,
    timeline,
    groups: all.slice(0, MOST_GROUPS).map((group) => ({ ...group, perStep: histogram(times.get(group.id), timeline) })),
    letters: letters.sort((a, b) => b.sentAt.localeCompare(a.sentAt)),
    remarks: [...leftovers(result, REMEDIES), ...(all.length > MOST_GROUPS ? [omitted] : [])],
  };
}

/** Ends now, in the finest round steps that reach back to the oldest time. */
function timelineOf(times: readonly number[]): Listing['timeline'] {
  const end = times.reduce((a, b) => Math.max(a, b), Date.now());
  const span = end - times.reduce((a, b) => Math.min(a, b), end);
  const stepMs = 60_000 * (STEP_MINUTES.find((minutes) => minutes * 60_000 * (STEPS - 1) >= span) ?? 1440);
  return { start: (Math.floor(end / stepMs) - STEPS + 1) * stepMs, stepMs, steps: STEPS };
}

function histogram(times: readonly number[] = [], { start, stepMs, steps }: Listing['timeline']): number[] {
  const counts = new Array<number>(steps).fill(0);
  for (const time of times) {
    const step = Math.max(0, Math.floor((time - start) / stepMs));
    counts[step] = (counts[step] as number) + 1;
  }
  return counts;
}
