import { EDIT_ATTRIBUTE, textAttribute } from '../../message/attributes.js';
import { type Edit, editOf } from '../../message/dead-letter.js';
import type { DeadLetter } from './letter.js';

const MOST_FINGERPRINTS = 5;

/** Takes a dead letter whose body has been replaced, and whose failure still tells of the old one. */
export function withEditTrace(letter: DeadLetter, by: string | undefined): DeadLetter {
  const { fingerprint, parts } = letter.failure?.store ?? {};
  const of = [...(editOf(letter.attributes)?.of ?? []), ...(fingerprint || parts ? [{ fingerprint, parts }] : [])];
  const edit: Edit = { at: new Date().toISOString(), by, of: of.slice(-MOST_FINGERPRINTS) };
  const others = letter.attributes.filter(({ name }) => name !== EDIT_ATTRIBUTE);
  return { ...letter, attributes: [...others, textAttribute(EDIT_ATTRIBUTE, JSON.stringify(edit))] };
}
