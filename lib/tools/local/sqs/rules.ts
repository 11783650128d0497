import Big from 'big.js';
import { orRefusal, ServiceError } from '../errors.js';
import type { Wire } from '../types.js';
import type { MessageAttributes } from './message.js';

export const MAX_MESSAGE_BYTES = 1024 * 1024;
export const DEDUPLICATION_WINDOW_MS = 5 * 60_000;

const FORBIDDEN_CHARACTER = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/u;
const ATTRIBUTE_NAME = /^(?!aws\.|amazon\.)[\w-]+(\.[\w-]+)*$/i;

export function invalidValue(message: string): ServiceError {
  return new ServiceError('InvalidParameterValue', message);
}

export function missing(parameter: string): ServiceError {
  return new ServiceError('MissingParameter', `The request must contain the parameter ${parameter}.`);
}

export function integerIn(parameter: string, value: unknown, min: number, max: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  throw invalidValue(
    `Value ${value} for parameter ${parameter} is invalid. Reason: Must be between ${min} and ${max}.`,
  );
}

export function checkCharacters(text: string, where: string): void {
  const codePoint = FORBIDDEN_CHARACTER.exec(text)?.[0].codePointAt(0);
  if (codePoint === undefined) return;
  const character = `#x${codePoint.toString(16).toUpperCase()}`;
  throw new ServiceError('InvalidMessageContents', `Invalid binary character '${character}' was found in ${where}.`);
}

/** A group or deduplication id. */
export function checkFifoId(parameter: string, id: string | undefined): void {
  if (id === undefined || /^[!-~]{1,128}$/.test(id)) return;
  throw invalidValue(
    `Value ${id} for parameter ${parameter} is invalid. Reason: It must be 1 to 128 alphanumeric or punctuation characters.`,
  );
}

/** Returns the attributes as they are stored. */
export function parseAttributes(attributes: Wire = {}, maxCount = 10): MessageAttributes {
  const entries = Object.entries<Wire>(attributes);
  if (entries.length > maxCount) {
    throw invalidValue(`Number of message attributes [${entries.length}] exceeds the allowed maximum [${maxCount}].`);
  }
  return Object.fromEntries(entries.map(([name, attribute]) => [name, parseAttribute(name, attribute)]));
}

function parseAttribute(name: string, { DataType = '', StringValue, BinaryValue }: Wire): MessageAttributes[string] {
  const refusal = (problem: string): ServiceError => invalidValue(`Message attribute '${name}' ${problem}.`);
  if (name.length > 256 || !ATTRIBUTE_NAME.test(name)) throw refusal('has an invalid or reserved name');
  const type = /^(String|Number|Binary)(\..+)?$/.exec(DataType)?.[1];
  if (!type || DataType.length > 256) throw refusal('must have the type String, Number or Binary');
  const [value, unused] = type === 'Binary' ? [BinaryValue, StringValue] : [StringValue, BinaryValue];
  if (typeof value !== 'string' || value === '' || unused) throw refusal(`must contain a non-empty ${type} value`);

  if (type === 'Binary') return { DataType, BinaryValue };
  checkCharacters(DataType + value, `message attribute '${name}'`);
  if (type === 'String') return { DataType, StringValue };
  const number = parseNumber(value);
  if (!number || number.c.length > 38 || number.e < -128 || number.e > 126) {
    throw refusal('must be a number of up to 38 digits, between 10^-128 and 10^126');
  }
  return { DataType, StringValue: number.toFixed() };
}

function parseNumber(text: string): Big | undefined {
  try {
    return new Big(text.replace(/^\+/, ''));
  } catch {
    return undefined;
  }
}

export function messageBytes(body = '', attributes: Wire = {}): number {
  return Object.entries<Wire>(attributes).reduce(
    (total, [name, { DataType = '', StringValue = '', BinaryValue = '' }]) =>
      total + Buffer.byteLength(name + DataType + StringValue) + Buffer.byteLength(BinaryValue, 'base64'),
    Buffer.byteLength(body),
  );
}

/** The rules for a batch as a whole, which SQS and SNS share. */
export function checkBatch(entries: Wire[] | undefined): asserts entries is Wire[] {
  if (!entries?.length)
    throw new ServiceError('EmptyBatchRequest', 'There should be at least one entry in the request.');
  if (entries.length > 10) {
    const message = `Maximum number of entries per request are 10. You have sent ${entries.length}.`;
    throw new ServiceError('TooManyEntriesInBatchRequest', message);
  }
  if (!entries.every(({ Id }) => /^[\w-]{1,80}$/.test(Id ?? ''))) {
    throw new ServiceError(
      'InvalidBatchEntryId',
      'A batch entry id is 1 to 80 letters, digits, hyphens or underscores.',
    );
  }
  if (new Set(entries.map(({ Id }) => Id)).size < entries.length) {
    throw new ServiceError('BatchEntryIdsNotDistinct', 'Two or more batch entries in the request have the same Id.');
  }
}

export function checkBatchBytes(sizes: number[], maxBytes: number): void {
  const bytes = sizes.reduce((total, size) => total + size, 0);
  if (bytes <= maxBytes) return;
  const message = `Batch requests cannot be longer than ${maxBytes} bytes. You have sent ${bytes} bytes.`;
  throw new ServiceError('BatchRequestTooLong', message);
}

export function runBatch(entries: Wire[], run: (entry: Wire) => Wire): Wire {
  const Successful: Wire[] = [];
  const Failed: Wire[] = [];
  for (const entry of entries) {
    const { Id } = entry;
    const result = orRefusal(() => run(entry));
    if (result instanceof ServiceError)
      Failed.push({ Id, Code: result.name, Message: result.message, SenderFault: true });
    else Successful.push({ Id, ...result });
  }
  return { Successful, Failed };
}
