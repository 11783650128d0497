import { attributeValue, EDIT_ATTRIBUTE, textAttribute } from '../../message/attributes.js';
import type { Edit } from '../../message/dead-letter.js';
import { isObject, parseIfJson } from '../../message/json.js';
import { type DeadLetter, isFingerprinted, isOptionalText, isTime } from './letter.js';

const MOST_FINGERPRINTS = 5;

/** Undefined if it was never edited, or if its `once.edit` has another shape than ours. */
export function editOf({ attributes }: DeadLetter): Edit | undefined {
  const json = parseIfJson(attributeValue(attributes, EDIT_ATTRIBUTE));
  if (!isObject(json)) return undefined;
  const { at, by, of } = json;
  return isTime(at) && isOptionalText(by) && Array.isArray(of) && of.every(isFingerprinted)
    ? { at, by, of }
    : undefined;
}

/** Takes a dead letter whose body has been replaced, and whose failure still tells of the old one. */
export function withEditTrace(letter: DeadLetter, by: string | undefined): DeadLetter {
  const { fingerprint, parts } = letter.failure?.store ?? {};
  const of = [...(editOf(letter)?.of ?? []), ...(fingerprint || parts ? [{ fingerprint, parts }] : [])];
  const edit: Edit = { at: new Date().toISOString(), by, of: of.slice(-MOST_FINGERPRINTS) };
  const others = letter.attributes.filter(({ name }) => name !== EDIT_ATTRIBUTE);
  return { ...letter, attributes: [...others, textAttribute(EDIT_ATTRIBUTE, JSON.stringify(edit))] };
}
