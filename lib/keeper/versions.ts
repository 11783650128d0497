import { visibleAttributes } from '../message/attributes.js';
import { digest } from '../message/fingerprint.js';
import { editKey } from '../store/fates.js';
import type { DeadLetter } from './letter.js';

// An edit may change a message's key, and then no dedup record keeps the original from being applied too. So the store
// notes which version has replaced it. A dead letter's id will not do for that, since each trip and each copy has its own.

export type Versioned = Pick<DeadLetter, 'body' | 'transportId' | 'attributes' | 'failure'>;

/** A digest of all that a key can be made of. It is the same on every trip between a queue and its DLQ. */
export function versionOf({ body, transportId, attributes }: Versioned): string {
  const fields = visibleAttributes(attributes).map(({ name, type, value }) => JSON.stringify([name, type, value]));
  return digest(JSON.stringify([body, transportId, fields.sort()]));
}

/** Where an edit of a letter is on record: under its version and, for its sender's duplicates, under its key and fingerprint. */
export function editKeys(version: string, failure: Versioned['failure']): string[] {
  const { pk, fingerprint, parts = {} } = failure?.store ?? {};
  const { custom, type, envelope, attributes, untraced = attributes } = parts;
  const content = custom ? [custom, type] : fingerprint && [fingerprint, type, envelope, untraced];
  return (pk && content ? [version, digest(JSON.stringify([pk, content]))] : [version]).map(editKey);
}
