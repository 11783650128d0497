import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Context, SQSRecord } from 'aws-lambda';
import { isBinary, sendersAttributes } from '../message/attributes.js';
import type { Envelope } from '../message/envelopes.js';
import { digestOfValue } from '../message/fingerprint.js';
import { keyText, recordKey } from '../store/keys.js';
import { clip, errorText, OnceError, toError } from '../support/errors.js';
import type { Deadline } from '../support/time.js';
import { attributesOf, type Message, type MessageHandler } from './message.js';
import { envelopeHint, type Format, unwrap } from './unwrap.js';

export type KeySource<Body = unknown, C = Context> = Pick<
  Message<Body, C>,
  'body' | 'attributes' | 'record' | 'context'
>;

export interface MessageOptions<Body = unknown, C = Context> {
  /** What makes two messages the same: a non-empty string or a safe integer. Use `transportId` if there is no id. */
  readonly key: (message: KeySource<Body, C>) => string | number;
  /** Any Standard Schema (Zod, Valibot, ArkType). It validates and types `body`. */
  readonly schema?: StandardSchemaV1<unknown, Body>;
  /** Default `'json'`. */
  readonly format?: Format;
  readonly envelope?: Envelope;
}

export interface Route extends Pick<MessageOptions, 'key' | 'schema'> {
  readonly handler: MessageHandler;
}

/** How a queue's records are opened, and which handler each one gets. */
export interface Router extends Pick<MessageOptions, 'format' | 'envelope'> {
  routeOf(payload: unknown): Route;
}

export interface ReadMessage extends KeySource {
  readonly kind: 'message';
  readonly handler: MessageHandler;
  readonly key: string;
  readonly pk: string;
  readonly fingerprint: string;
  freshBody(): Promise<unknown>;
}

export type Reading = ReadMessage | { readonly kind: 'ignored' } | { readonly kind: 'failed'; readonly error: Error };

interface Reader {
  readonly settings: { readonly consumer: string };
  readonly context: Context;
  readonly workspace: { readonly stop: Deadline };
}

const ISSUES_SHOWN = 5;

/** It never rejects. */
export function readRecord(reader: Reader, router: Router, record: SQSRecord): Promise<Reading> {
  return reader.workspace.stop
    .race(read(reader, router, record))
    .catch((thrown) => ({ kind: 'failed', error: toError(thrown) }));
}

async function read(reader: Reader, router: Router, record: SQSRecord): Promise<Reading> {
  const unwrapped = unwrap(record.body, router.format ?? 'json', router.envelope);
  if (!unwrapped) return { kind: 'ignored' };
  const { payload, content = payload } = unwrapped;
  const print = digestOfValue(content);
  const route = router.routeOf(payload);
  // A body that other middleware parsed is the dead letter's only source, so the schema and handler get a copy.
  const own = typeof record.body === 'string' ? payload : structuredClone(payload);
  const body = route.schema ? await validate(route.schema, own) : own;
  const attributes = Object.fromEntries(
    sendersAttributes([...attributesOf(record), ...unwrapped.attributes]).map(({ name, type, value }) => [
      name,
      isBinary({ type }) ? Buffer.from(value, 'base64') : value,
    ]),
  );
  const source = { body, attributes, record, context: reader.context };
  const freshBody = async (): Promise<unknown> => ((await read(reader, router, record)) as ReadMessage).body;
  const key = keyOf(route, source, payload);
  const pk = recordKey('consumer', reader.settings.consumer, key);
  return { kind: 'message', handler: route.handler, key, pk, fingerprint: print, freshBody, ...source };
}

async function validate(schema: StandardSchemaV1, payload: unknown): Promise<unknown> {
  const result = await schema['~standard'].validate(payload);
  if (!result.issues) return result.value;
  const issues = result.issues.slice(0, ISSUES_SHOWN).map(({ path = [], message }) => {
    const steps = path.map((step) => String(typeof step === 'object' ? step.key : step));
    return {
      field: clip(steps[0] ?? 'the top level', 100),
      text: clip([steps.join('.'), message].filter(Boolean).join(': '), 300),
    };
  });
  const fields = [...new Set(issues.map(({ field }) => field))].join(', ');
  // Schema libraries quote the value that they refused, and a deeper path may hold the keys of a map.
  const detail = issues.map(({ text }) => text).join('; ');
  throw new OnceError('InvalidMessage', `The body does not fit the schema at ${fields}.${envelopeHint(payload)}`, {
    detail,
  });
}

function keyOf({ key }: MessageOptions, source: KeySource, payload: unknown): string {
  const unusable = (problem: string, detail?: string): OnceError => {
    const message = `The message has no usable key: \`${clip(String(key).replace(/\s+/g, ' '), 100)}\` ${problem}.`;
    return new OnceError('InvalidMessage', message + envelopeHint(payload), { detail });
  };
  let value: unknown;
  try {
    value = key(source);
  } catch (error) {
    throw unusable('threw', errorText(toError(error)));
  }
  const text = keyText(value);
  if (text) return text;
  throw unusable(`gave ${describe(value)}, not a non-empty string or a safe integer`);
}

function describe(value: unknown): string {
  if (value === undefined || value === null) return String(value);
  if (value === '') return 'an empty string';
  return typeof value === 'number' ? 'a fraction or a number past 2^53' : `a value of type ${typeof value}`;
}
