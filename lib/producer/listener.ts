import { DETAIL_ID_FIELD } from '../message/envelopes.js';
import { type JsonObject, parseJson } from '../message/json.js';
import { downloadPayload, findPayload } from '../message/payloads.js';
import type { HalfItem, OutgoingMessage } from '../store/items.js';
import { type Clients, defaultS3 } from '../support/clients.js';
import { toError } from '../support/errors.js';
import { Deadline } from '../support/time.js';

export type Decision = 'commit' | 'rollback' | 'unknown';

/** What `execute` and `check` are given. It is rebuilt from the store, so both see the same: a `Date` is text. */
export interface PreparedMessage<Body = unknown> {
  readonly id: string;
  readonly destination: string;
  readonly body: Body;
  readonly groupId?: string;
  /** Aborted when the callback's time is up. */
  readonly signal: AbortSignal;
}

export interface TransactionListener<Body = unknown, Arg = void> {
  /** Runs the local transaction. It must be idempotent, and store its outcome under the id inside that transaction. */
  execute(message: PreparedMessage<Body>, arg: Arg): Decision | Promise<Decision>;
  /** Reads that stored outcome. Where there is none, it first stores a rollback, so that no late `execute` commits. */
  check(message: PreparedMessage<Body>): Decision | Promise<Decision>;
}

interface Answer {
  readonly decision: Decision;
  /** Why the decision is unknown, if the callback did not say so itself. */
  readonly error?: Error;
  /** After a timeout: what the callback says in the end. */
  readonly late?: Promise<Answer>;
}

const DECISIONS: readonly unknown[] = ['commit', 'rollback', 'unknown'];

/** Anything but a clear answer in time is 'unknown', never 'rollback': the local transaction may have committed. */
export async function ask<Body>(
  clients: Clients,
  half: HalfItem['half'],
  timeoutMs: number,
  callback: (message: PreparedMessage<Body>) => Decision | Promise<Decision>,
): Promise<Answer> {
  const limit = new Deadline(timeoutMs);
  const { destinationName, groupId } = half.message;

  async function call(): Promise<Answer> {
    const body = bodyOf(half, await textOf(clients, half.message, limit.signal)) as Body;
    const decision = await callback({ id: half.id, destination: destinationName, body, groupId, signal: limit.signal });
    if (DECISIONS.includes(decision)) return { decision };
    throw new Error("The listener must answer 'commit', 'rollback' or 'unknown'.");
  }

  const answer = call().catch((error): Answer => ({ decision: 'unknown', error: toError(error) }));
  try {
    return await limit.race(answer);
  } catch {
    return { decision: 'unknown', error: new Error(`The listener gave no answer in ${timeoutMs} ms.`), late: answer };
  } finally {
    limit.cancel();
  }
}

async function textOf(clients: Clients, { body, payload }: OutgoingMessage, signal: AbortSignal): Promise<string> {
  if (!payload) return body;
  const s3 = clients.s3 ?? (await defaultS3());
  return downloadPayload(s3, await findPayload(s3, payload), signal);
}

function bodyOf({ json, message }: HalfItem['half'], text: string): unknown {
  if (!json) return text;
  const body = parseJson(text, 'The body');
  if ('eventBusName' in message.destination) delete (body as JsonObject)[DETAIL_ID_FIELD];
  return body;
}
