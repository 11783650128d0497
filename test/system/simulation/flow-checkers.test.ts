import { expect, test } from 'vitest';
import { calls, steps, timers } from './flow-checkers.js';

const HOUR_MS = 3_600_000;

function evidenceOf(job, history) {
  const applied = history.filter(({ type }) => type === 'applied');
  const timesApplied = new Map(applied.map(({ job }) => [job, applied.filter((one) => one.job === job).length]));
  return { scenario: { jobs: new Map([['m', { id: 'm', ...job }]]) }, history, ending: { timesApplied, quietAt: 0 } };
}

const applied = (job, run = 1) => ({ type: 'applied', job, run, at: 0 });
const returned = (result) => ({ type: 'returned', job: 'p', result });
const requested = (key = 'k') => ({ type: 'requested', job: 'p', key });
const settled = (made) => ({ type: 'settled', job: 'p', made });
const [served, turnedDown, stored] = ['served', 'turned down', 'result stored'].map((type) => ({ type, job: 'p' }));
const paid = { type: 'paid', job: 'p', receipt: 'r' };
const tried = [requested(), served];

/** The message `m` has one part, `p`, for which the step `undo` compensates. */
function ofPart(kind, ...history) {
  const evidence = evidenceOf({ flow: [[{ id: 'p', kind, compensation: 'undo' }]] }, history.flat());
  return [...steps(evidence), ...calls(evidence)];
}

function ofTimer(queue, ...lateMs) {
  const copies = lateMs.map((ms) => ({
    type: 'arrived',
    job: 't',
    timer: { dueAt: HOUR_MS, visibleAt: HOUR_MS + ms },
  }));
  return [...timers(evidenceOf({ publishes: [{ id: 't', queue, afterMs: HOUR_MS }] }, [applied('m'), ...copies]))];
}

test.each([
  ['a step that is replayed', ofPart('step', applied('p'), returned(1), returned(1), applied('m'))],
  [
    'a declined call that is compensated',
    ofPart('call that repeats', tried, turnedDown, applied('undo'), applied('m')),
  ],
  ['a repeat under one key', ofPart('call that repeats', tried, paid, tried, stored, returned('r'), applied('m'))],
  ["a second try on an operator's word", ofPart('call that dead-letters', tried, settled(false), tried, paid)],
  ['a second try after a refusal', ofPart('call that dead-letters', tried, turnedDown, tried, paid)],
  ['a timer that waits for the next sweep', ofTimer('statements.fifo', 59_000)],
  ['a late second copy of a timer', ofTimer('receipts', 0, HOUR_MS)],
])('%s is no violation', (_name, found) => {
  expect(found).toEqual([]);
});

test.each([
  ['the step p was applied 2 times', ofPart('step', applied('p'), applied('p', 2))],
  ['the step p returned the result of a run that did not commit', ofPart('step', applied('p'), returned(2))],
  ['p took effect, and so did its compensation', ofPart('call that repeats', applied('undo'), tried, paid)],
  ['m committed without p', ofPart('step', applied('m'), applied('p'))],
  ['p was made twice at once', ofPart('call that repeats', requested(), tried)],
  ['p was made after its result was stored', ofPart('call that repeats', tried, paid, stored, tried)],
  ['p was made under 2 keys', ofPart('call that repeats', tried, requested('fresh'))],
  ["p was made again without an operator's word", ofPart('call that dead-letters', tried, settled(true), tried)],
  ['p was paid 2 times', ofPart('call that looks up', tried, paid, tried, paid)],
  ['p returned a result that the bank never gave', ofPart('call that looks up', tried, returned('r'))],
  ['the timer t was lost', ofTimer('receipts')],
  ['the timer t came 1 ms early', ofTimer('receipts', 0, -1)],
  ['the timer t came 59000 ms late', ofTimer('receipts', 59_000)],
])('finds %s', (expected, found) => {
  expect(found).toEqual([expected]);
});
