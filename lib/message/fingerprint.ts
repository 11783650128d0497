import { hash } from 'node:crypto';
import { OnceError } from '../support/errors.js';
import { isObject } from './json.js';

/** Far past any real payload, and well within the stack that a schema or `JSON.stringify` needs. */
const MAX_DEPTH = 256;

export function digest(text: string): string {
  return hash('sha256', text, 'base64url');
}

/** Stored in dedup records, so this must give the same answer in every release. */
export function fingerprint(payload: unknown): string {
  return digest(canonicalJson(payload, 0));
}

function canonicalJson(value: unknown, depth: number): string {
  if (depth > MAX_DEPTH)
    throw new OnceError('InvalidMessage', `The body is nested more than ${MAX_DEPTH} levels deep.`);
  if (Array.isArray(value)) return `[${value.map((item) => canonicalJson(item, depth + 1)).join(',')}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.keys(value)
    .sort()
    .map((name) => `${JSON.stringify(name)}:${canonicalJson(value[name], depth + 1)}`);
  return `{${members.join(',')}}`;
}
