import Big from 'big.js';
import { type Attribute, ID_ATTRIBUTE, MAX_ATTRIBUTES, textAttribute } from '../message/attributes.js';
import { DETAIL_ID_FIELD } from '../message/envelopes.js';
import { isObject, isPlainObject, parseIfJson } from '../message/json.js';
import { forbiddenCharacter, messageBytes, sendableJson } from '../message/limits.js';
import { isSafeNumber } from '../message/numbers.js';
import type { Destination, OutgoingMessage } from '../store/items.js';
import { OnceError } from '../support/errors.js';
import { invalidSetting } from '../support/settings.js';
import { type Destinations, isOrdered, maxBytesOf } from './destinations.js';

export interface PublishOptions {
  /** Required by a FIFO queue or topic. */
  readonly groupId?: string;
  /** Up to nine; `once.id` is the tenth. EventBridge has none. */
  readonly attributes?: Readonly<Record<string, string | number | Uint8Array>>;
  /** 0 to 900, on standard queues alone. */
  readonly delaySeconds?: number;
}

const GROUP_ID = /^[!-~]{1,128}$/;
const ATTRIBUTE_NAME = /^(?=.{1,256}$)[\w-]+(\.[\w-]+)*$/;
const RESERVED_ATTRIBUTE = /^(aws|amazon|once)\./i;

/** Refuses whatever the destination would, while a refusal can still undo the transaction. */
export function buildOutgoing(
  destinations: Destinations,
  id: string,
  destinationName: string,
  body: unknown,
  options: PublishOptions,
): OutgoingMessage {
  const destination = Object.hasOwn(destinations, destinationName) && destinations[destinationName];
  if (!destination) {
    const known = Object.keys(destinations).join(', ') || 'none';
    throw invalidSetting(`There is no destination "${destinationName}" (known: ${known}). Add it to \`destinations\`.`);
  }
  try {
    checkOptions(destination, options);
    const { groupId, delaySeconds } = options;
    const attributes = Object.entries(options.attributes ?? {}).map(([name, value]) => toAttribute(name, value));
    const text = 'eventBusName' in destination ? toDetail(toText(body), id) : toText(body);
    const message = { id, destinationName, destination, body: text, attributes, groupId, delaySeconds };
    const [bytes, limit] = [outgoingBytes(message), maxBytesOf(destination)];
    if (bytes > limit) throw new Error(`it has ${bytes} bytes, and the limit is ${limit}`);
    return message;
  } catch (error) {
    throw new OnceError('InvalidTransaction', `Cannot publish to "${destinationName}": ${(error as Error).message}.`);
  }
}

export function attributesToSend({ id, attributes }: OutgoingMessage): Attribute[] {
  return [...attributes, textAttribute(ID_ATTRIBUTE, id)];
}

export function outgoingBytes(message: OutgoingMessage): number {
  const { destination, body } = message;
  if ('eventBusName' in destination) return Buffer.byteLength(destination.source + destination.detailType + body);
  return messageBytes(body, attributesToSend(message));
}

function checkOptions(destination: Destination, { groupId, attributes = {}, delaySeconds }: PublishOptions): void {
  const attributeCount = Object.keys(attributes).length;
  if ('eventBusName' in destination && (groupId !== undefined || attributeCount > 0)) {
    throw new Error('EventBridge takes no groupId and no attributes');
  }
  if (attributeCount >= MAX_ATTRIBUTES)
    throw new Error(`it has ${attributeCount} attributes, and 9 fit beside once.id`);
  if (groupId === undefined && isOrdered(destination)) throw new Error('a FIFO destination needs a groupId');
  if (groupId !== undefined && !(typeof groupId === 'string' && GROUP_ID.test(groupId))) {
    throw new Error(
      'a groupId is 1 to 128 ASCII letters, digits and punctuation; encodeURIComponent makes one of any text',
    );
  }
  if (delaySeconds === undefined) return;
  if (!('queueUrl' in destination) || isOrdered(destination))
    throw new Error('only a standard queue takes delaySeconds');
  if (!Number.isInteger(delaySeconds) || delaySeconds < 0 || delaySeconds > 900) {
    throw new Error(`delaySeconds is ${delaySeconds}, not a whole number from 0 to 900`);
  }
}

function toText(body: unknown): string {
  const text = typeof body === 'string' ? body : sendableJson(JSON.stringify(body, refuseLossyValue) ?? '');
  return sendable(text, 'the body');
}

/** `JSON.stringify` would write these as `null`, as `{}` or rounded, without a word. `value` is after any `toJSON`. */
function refuseLossyValue(this: Record<string, unknown>, field: string, value: unknown): unknown {
  const kept =
    typeof value === 'number'
      ? isSafeNumber(value)
      : (value === undefined && !Array.isArray(this)) ||
        (value === null && this[field] === null) ||
        ['string', 'boolean'].includes(typeof value) ||
        Array.isArray(value) ||
        isPlainObject(value);
  if (kept) return value;
  throw new Error(`JSON cannot hold the value of ${field || 'the body'} exactly; make it plain data or a string`);
}

/** Splices the id into the text: parsing and writing it again could round a long number. */
function toDetail(text: string, id: string): string {
  const detail = parseIfJson(text);
  if (!isObject(detail)) throw new Error('an EventBridge detail must be a JSON object');
  if (DETAIL_ID_FIELD in detail) throw new Error(`the field ${DETAIL_ID_FIELD} is reserved`);
  const separator = Object.keys(detail).length > 0 ? ',' : '';
  return `{"${DETAIL_ID_FIELD}":"${id}"${separator}${text.slice(text.indexOf('{') + 1)}`;
}

function toAttribute(name: string, value: unknown): Attribute {
  const what = `attribute ${JSON.stringify(name)}`;
  if (RESERVED_ATTRIBUTE.test(name)) throw new Error(`${what} has a reserved prefix`);
  if (!ATTRIBUTE_NAME.test(name))
    throw new Error(`${what} needs a name of up to 256 of A-Z a-z 0-9 _ - and inner dots`);
  if (typeof value === 'string') return textAttribute(name, sendable(value, what));
  if (value instanceof Uint8Array) {
    return { name, type: 'Binary', value: sendable(Buffer.from(value).toString('base64'), what) };
  }
  if (typeof value === 'number' && isSafeNumber(value) && new Big(value).e >= -128) {
    return { name, type: 'Number', value: String(value) };
  }
  throw new Error(`${what} must be a string, bytes or a number in the safe range`);
}

function sendable(text: string, what: string): string {
  if (text === '') throw new Error(`${what} is empty`);
  const character = forbiddenCharacter(text);
  if (character) throw new Error(`${what} holds ${character}, which SQS refuses`);
  return text;
}
