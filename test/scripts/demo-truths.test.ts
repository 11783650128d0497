import { expect, test } from 'vitest';
import { deadLettered, requireTruth, scheduled } from '../../scripts/demo/truths.js';

test('the demo fails on a story with the wrong state, or with a timer that is missing or at the wrong time', () => {
  expect(() => requireTruth(deadLettered, 'orders: not seen')).toThrow('dead-lettered');

  const truth = scheduled(Date.parse('2030-01-01T09:00Z'));
  const sent = 'orders "A-1": committed\nIt sent a to payments.\n';
  const withTimer = (day) => `${sent}It has scheduled b to reminders for 2030-01-0${day}T09:00:01Z.`;
  expect(() => requireTruth(truth, withTimer(4))).not.toThrow();
  expect(() => requireTruth(truth, withTimer(3))).toThrow('reminder');
  expect(() => requireTruth(truth, sent)).toThrow('reminder');
});
