import type { Random } from './random.js';
import type { Scenario } from './scenario.js';
import { MINUTE_MS, START } from './virtual-time.js';

/** Each is total while it lasts. Lambda's pollers keep working in all but that of SQS as a whole. */
export const OUTAGES = [
  'long outage: DynamoDB answers 5xx',
  'long outage: DynamoDB throttles',
  'long outage: DynamoDB does not answer',
  'long outage: DynamoDB refuses transactions',
  'long outage: SQS as a whole',
  'long outage: functions cannot reach SQS',
  'long outage: the destinations refuse',
  'long outage: the DLQs refuse',
  'long outage: the dependency fails',
  'long outage: the dependency hangs',
  'long outage: the dependency asks for RetryLater',
] as const;

export interface Outage {
  readonly kind: (typeof OUTAGES)[number];
  readonly from: number;
  readonly until: number;
}

/** While one of these lasts, the runtime has no way to put a message into the DLQ. */
export function cutsOffTheDlq({ kind }: Outage): boolean {
  return kind.includes('SQS') || kind.includes('DLQ');
}

export function drawOutages(random: Random, theme: Scenario['theme']): Outage[] {
  const counts = {
    'long outage': [1, 1, 1, 2],
    'deadly messages': [0, 0, 0, 1],
    'producer chain': [0, 0, 0, 1],
    timers: [0, 0, 0, 1],
  }[theme as string] ?? [0];
  // An outage of the dependency is the hardest to tell from a bad message.
  const kinds = [...OUTAGES, 'long outage: the dependency fails', 'long outage: the dependency fails'] as const;
  return Array.from({ length: random.pick(counts) }, () => {
    const kind = random.pick(kinds);
    const from = START + random.pick([0, 0, random.between(0, MINUTE_MS)]);
    // With no way to set a delay, every message comes again at each visibility timeout, which makes for slow runs.
    const minutes = random.pick(kind.includes('cannot reach') ? [15, 30] : [15, 30, 30, 120, 360]);
    return { kind, from, until: from + minutes * MINUTE_MS };
  });
}
