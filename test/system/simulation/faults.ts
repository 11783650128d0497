import type { Random } from './random.js';
import type { Scenario } from './scenario.js';

const RARE = [0.005, 0.02, 0.06];
const COMMON = [0.05, 0.15, 0.4];
const UP_TO_ALWAYS = [0.2, 0.6, 1];

/** Each kind of fault, with the chances that a run may give it at each opportunity. */
const CHANCES = {
  'crash before a request': RARE,
  'crash after a request': RARE,
  'lost request': RARE,
  'lost reply': [0.02, 0.1, 0.3],
  'request that lands after its timeout': RARE,
  'throttled request': RARE,
  'DynamoDB outage': [0.002, 0.01],
  'transaction conflict': [...COMMON, 0.9],
  'throttled action in a transaction': COMMON,
  'unprocessed keys': UP_TO_ALWAYS,
  'stale index': COMMON,
  'failed batch entry': COMMON,
  'refusing destination': UP_TO_ALWAYS,
  'refusing DLQ': UP_TO_ALWAYS,
  'duplicate send': COMMON,
  'duplicate delivery': COMMON,
  'reordered batch': UP_TO_ALWAYS,
  'lost acknowledgement': COMMON,
  'timed-out invocation that keeps running': COMMON,
  'overlapping schedule': COMMON,
  'handler throws': COMMON,
  'handler throws RetryLater': [0.02, 0.1],
  'handler throws PermanentError': [0.02, 0.1],
  "a step's condition is false for now": COMMON,
  'slow handler': [0.02, 0.1],
  'the bank refuses the connection': COMMON,
  'the bank declines the repeat of a payment': UP_TO_ALWAYS,
  'lost request to the bank': COMMON,
  'lost reply from the bank': COMMON,
  'the bank works until the deadline': COMMON,
  'call that ignores its signal': COMMON,
  'lookup fails': [0.3, 0.6],
  'the database refuses the connection': COMMON,
  'connection cut before a statement': RARE,
  'connection cut after a statement': [0.02, 0.1, 0.2],
  'statement that lands after its connection broke': [0.02, 0.1, 0.2],
  'database restart': RARE,
  deadlock: COMMON,
  'serialisation failure at COMMIT': COMMON,
  'repeated producer call': UP_TO_ALWAYS,
  'local transaction aborted': [0.2, 0.5],
  'listener throws': [0.1, 0.3, 1],
  'listener answers unknown': [0.3, 0.5, 0.5, 1],
  'listener outlasts its time limit': COMMON,
};

export type Fault = keyof typeof CHANCES;

export const FAULTS = Object.keys(CHANCES) as Fault[];

// What a theme is after happens only when several of these meet.
const ALWAYS: Partial<Record<Scenario['theme'], readonly Fault[]>> = {
  'crowded batch': ['lost reply', 'duplicate delivery'],
  'FIFO chain': ['failed batch entry'],
  'producer chain': ['failed batch entry', 'refusing destination'],
  'steps and calls': [
    'duplicate delivery',
    'repeated producer call',
    'lost reply from the bank',
    'the bank declines the repeat of a payment',
    'handler throws',
  ],
  'SQL steps': ['duplicate delivery', 'statement that lands after its connection broke'],
  'changed code': ['handler throws'],
  'mended letters': ['lost reply from the bank', 'lookup fails'],
  'guarded data': ['duplicate delivery'],
  'half messages': ['repeated producer call', 'local transaction aborted', 'lost reply', 'listener answers unknown'],
};

/** A run has only some kinds. With all at once, the harsh ones would keep it from the states that the others need. */
export function drawChances(random: Random, theme: Scenario['theme']): Map<Fault, number> {
  // A fault excuses much that would otherwise be a wrong count of attempts, so the themes about those often have none.
  const isAboutAttempts = ['long outage', 'partial outage', 'quiet queue', 'bad run', 'deadly messages'].includes(
    theme,
  );
  const share = random.pick(isAboutAttempts || theme === 'slow calls' ? [0, 0, 0.1, 0.3] : [0.2, 0.45, 0.7]);
  const kinds = FAULTS.filter((fault) => random.chance(share) || ALWAYS[theme]?.includes(fault));
  return new Map(kinds.map((fault) => [fault, random.pick(CHANCES[fault])]));
}
