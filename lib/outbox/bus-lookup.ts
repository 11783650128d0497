import type { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { within } from '../support/time.js';

const FOUND_TRUSTED_MS = 60_000;
const UNKNOWN_TRUSTED_MS = 5000;
const LOOKUP_LIMIT_MS = 3000;

interface Lookup {
  readonly done: Promise<void>;
  until: number;
}

const lookups = new WeakMap<EventBridgeClient, Map<string, Lookup>>();

/**
 * EventBridge answers 200 for a bus that does not exist, and drops the events. Only "not found" rejects: the lookup
 * has a low rate limit, and another account may allow a send without allowing it.
 */
export function assertBusExists(client: EventBridgeClient, Name: string): Promise<void> {
  const known = lookups.get(client)?.get(Name);
  if (known && Date.now() < known.until) return known.done;
  const done = within(LOOKUP_LIMIT_MS, async (abortSignal) => {
    const { DescribeEventBusCommand } = await import('@aws-sdk/client-eventbridge');
    await client.send(new DescribeEventBusCommand({ Name }), { abortSignal });
  }).catch((error: Error) => {
    const isMissing = error.name === 'ResourceNotFoundException';
    lookup.until = isMissing ? 0 : Date.now() + UNKNOWN_TRUSTED_MS;
    if (isMissing) throw error;
  });
  const lookup: Lookup = { done, until: Date.now() + FOUND_TRUSTED_MS };
  lookups.set(client, (lookups.get(client) ?? new Map()).set(Name, lookup));
  return done;
}
