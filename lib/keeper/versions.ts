import { visibleAttributes } from '../message/attributes.js';
import { digest } from '../message/fingerprint.js';
import { editKey } from '../store/fates.js';
import { sourceDigestOf } from './arrival.js';
import type { DeadLetter } from './letter.js';

// An edit may change a message's key, and then no dedup record keeps the original from being applied too. So the store
// notes which version has replaced it. A dead letter's id will not do for that, since each trip and each copy has its own.

export type Versioned = Pick<DeadLetter, 'body' | 'transportId' | 'attributes'>;

export type Sourced = Pick<DeadLetter, 'failure' | 'claimedSource' | 'sourceDigest'>;

/** A digest of all that a key can be made of. It is the same on every trip between a queue and its DLQ. */
export function versionOf({ body, transportId, attributes }: Versioned): string {
  const fields = visibleAttributes(attributes).map(({ name, type, value }) => JSON.stringify([name, type, value]));
  return digest(JSON.stringify([body, transportId, fields.sort()]));
}

/** A topic gives each subscriber the same version, so the queue tells those apart. */
export function versionKey(version: string, { claimedSource = '', sourceDigest }: Sourced): string {
  return editKey(digest(`${sourceDigest ?? sourceDigestOf(claimedSource)}#${version}`));
}

/** Where an edit of a letter is on record: under its version and, for its sender's duplicates, under its key and fingerprint. */
export function editKeys(version: string, letter: Sourced): string[] {
  const { pk, fingerprint, parts = {} } = letter.failure?.store ?? {};
  const { custom, type, envelope, attributes, untraced = attributes } = parts;
  const content = custom ? [custom, type] : fingerprint && [fingerprint, type, envelope, untraced];
  const ofKey = pk && content ? [editKey(digest(JSON.stringify([pk, content])))] : [];
  return [versionKey(version, letter), ...ofKey];
}
