import { expect, test } from 'vitest';
import { bounds, locks } from './guard-checkers.js';

/** A tank of 10 takes one transaction a second. Each is a list of changes, and `refused` is dead-lettered at the end. */
function ofTank(transactions: number[][], { refused = [], startedAt = transactions.length, missing = 0 } = {}) {
  const jobOf = (change) => ({ id: String(change), work: change < 0 ? 'draw' : 'fill', amount: Math.abs(change) });
  const jobs = new Map([...transactions.flat(), ...refused].map((change) => [String(change), jobOf(change)]));
  const letter = { by: 'runtime', reason: 'ConditionFailed', requestId: 'r', at: transactions.length };
  const evidence = {
    scenario: { jobs, stock: 10 },
    history: transactions.flatMap((changes, at) =>
      changes.map((change) => ({ type: 'applied', job: String(change), at, transaction: `t${at}` })),
    ),
    invocations: [{ requestId: 'r', startedAt }],
    deadLetters: refused.map((change) => ({ ...letter, job: String(change) })),
    ending: { tank: transactions.flat().reduce((sum, change) => sum + change, -missing) },
  };
  return [...bounds(evidence)];
}

function ofSeats(...seats: number[]) {
  const evidence = {
    scenario: { jobs: new Map(seats.map((_, at) => [`j${at}`, { work: 'book', account: 'a' }])) },
    history: seats.map((_, at) => ({ type: 'applied', job: `j${at}` })),
    ending: { seats: new Map(seats.map((seat, at) => [`j${at}`, seat])) },
  };
  return [...locks(evidence)];
}

test.each([
  ['a tank that touches both bounds', ofTank([[10], [-10]])],
  ['a sum that fits in another order', ofTank([[-3, 5]])],
  ['a refusal at a level that has since changed', ofTank([[2], [6]], { refused: [-5], startedAt: 0.5 })],
  ['seats in a row', ofSeats(1, 2, 3)],
])('%s is no violation', (_name, found) => {
  expect(found).toEqual([]);
});

test.each([
  ['-3 broke a bound, with the tank at 2 of 10', ofTank([[2], [-3], [5]])],
  ['9 broke a bound, with the tank at 2 of 10', ofTank([[2], [9]])],
  ['8 and -7 broke a bound, with the tank at 5 of 10', ofTank([[5], [8, -7]])],
  ['the tank holds 4, and its applied jobs add up to 5', ofTank([[5]], { missing: 1 })],
  ['-5 was refused, though the tank had room for it throughout', ofTank([[2], [6]], { refused: [-5] })],
  ['j2 took seat 2 of a, and the next was 3', ofSeats(1, 2, 2)],
])('finds %s', (expected, found) => {
  expect(found).toEqual([expected]);
});
