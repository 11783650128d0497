import { type Attribute, isBinary } from './attributes.js';

export const MAX_MESSAGE_BYTES = 1024 * 1024;
export const MAX_BATCH_ENTRIES = 10;

const FORBIDDEN_CHARACTER = /[^\t\n\r\u0020-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/u;

/** The first character that SQS refuses, as `U+0000`. */
export function forbiddenCharacter(text: string): string | undefined {
  const found = FORBIDDEN_CHARACTER.exec(text)?.[0];
  return found && `U+${found.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`;
}

/** `JSON.stringify` escapes all that SQS refuses but these two. */
export function sendableJson(json: string): string {
  return json.replaceAll('\uFFFE', '\\ufffe').replaceAll('\uFFFF', '\\uffff');
}

export function messageBytes(body: string, attributes: readonly Attribute[]): number {
  return attributes.reduce(
    (total, { name, type, value }) =>
      total + Buffer.byteLength(name + type) + Buffer.byteLength(value, isBinary({ type }) ? 'base64' : 'utf8'),
    Buffer.byteLength(body),
  );
}

/** Takes a name, URL or ARN. A group id proves nothing: fair standard queues have them too. */
export function isFifo(queueOrTopic: string): boolean {
  return queueOrTopic.endsWith('.fifo');
}
