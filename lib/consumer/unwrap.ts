import type { Attribute } from '../message/attributes.js';
import {
  DETAIL_ID_FIELD,
  type Envelope,
  envelopeOf,
  isS3TestEvent,
  s3Records,
  snsAttributes,
} from '../message/envelopes.js';
import { isObject, type JsonObject, parseIfJson, parseJson } from '../message/json.js';
import { OnceError } from '../support/errors.js';
import { invalidSetting } from '../support/settings.js';

export type Format = 'json' | 'text';

export interface Unwrapped {
  readonly payload: unknown;
  /** What is fingerprinted, if more than the payload. */
  readonly content?: unknown;
  readonly attributes: readonly Attribute[];
}

const NAMES: Readonly<Record<Envelope, string>> = {
  sns: 'an SNS envelope',
  eventbridge: 'an EventBridge envelope',
  s3: 'an S3 notification',
};

/** Resolves to nothing for S3's test event, which is no business event. */
export function unwrap(body: unknown, format: Format, envelope: Envelope | undefined): Unwrapped | undefined {
  if (!envelope) {
    const payload = read(body, format, 'The body');
    return envelopeOf(payload) === 's3' && isS3TestEvent(payload as JsonObject)
      ? undefined
      : { payload, attributes: [] };
  }
  const outer = parseIfJson(body);
  const notification = envelopeOf(outer) === 'sns' ? (outer as JsonObject) : undefined;
  const attributes = notification ? snsAttributes(notification) : [];
  if (envelope === 'sns' && notification)
    return { payload: read(notification.Message, format, "SNS's Message"), attributes };

  // S3 and EventBridge often reach a queue through a topic.
  const event = notification ? parseIfJson(notification.Message) : outer;
  if (envelopeOf(event) !== envelope || !isObject(event)) {
    const rawHint = envelope === 'sns' ? ' With raw message delivery, leave `envelope` out.' : '';
    throw new OnceError('InvalidMessage', `The body is not ${NAMES[envelope]}.${rawHint}${envelopeHint(outer)}`);
  }
  if (envelope === 'eventbridge') {
    const payload = withoutOurId(event.detail);
    // A capture and its refund can have the same detail.
    return { payload, content: [event.source, event['detail-type'], payload], attributes };
  }
  return isS3TestEvent(event) ? undefined : { payload: s3Record(event, typeof body === 'string'), attributes };
}

export function envelopeHint(json: unknown): string {
  const envelope = envelopeOf(json);
  return envelope ? ` It looks like ${NAMES[envelope]}: set \`envelope: '${envelope}'\`.` : '';
}

function read(text: unknown, format: Format, what: string): unknown {
  if (format === 'json') return parseJson(text, what);
  if (typeof text === 'string') return text;
  throw invalidSetting("Another middleware has parsed the body, so `format: 'text'` cannot give it. Remove that one.");
}

function withoutOurId(detail: unknown): unknown {
  if (!isObject(detail)) return detail;
  const { [DETAIL_ID_FIELD]: _id, ...rest } = detail;
  return rest;
}

/** Middy's `event-normalizer` decodes the object's key as it parses the body. */
function s3Record(notification: JsonObject, keyIsEncoded: boolean): JsonObject {
  const [record, ...more] = s3Records(notification);
  if (!record || more.length > 0) {
    const advice = 'Leave `envelope` out to handle them in one transaction.';
    throw new OnceError('InvalidMessage', `The S3 notification has ${more.length + 1} records, not one. ${advice}`);
  }
  const object = isObject(record.s3) && record.s3.object;
  if (keyIsEncoded && isObject(object) && typeof object.key === 'string') {
    // S3 encodes a key as a form field.
    object.key = new URLSearchParams(`key=${object.key.replaceAll('&', '%26')}`).get('key');
  }
  return record;
}
