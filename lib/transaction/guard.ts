import { isDeepStrictEqual } from 'node:util';
import type { Item } from '../store/records.js';
import { OnceError } from '../support/errors.js';
import { type Action, type ActionInput, MAX_EXPRESSION_BYTES, type StagedWrite } from './actions.js';
import type { Values } from './types.js';
import { fromItem } from './values.js';

export interface Read {
  /** The check that commits if the handler does not write this item. */
  readonly check: StagedWrite;
  readonly found: Item | undefined;
  /** Attributes that the handler looked for and did not find. */
  readonly missed: Set<string>;
}

// The language asks any object for these.
const PROBES = ['then', 'toJSON'];
const UPDATE_KEYWORD = /^(set|add|remove|delete)$/i;

/**
 * The item as the handler gets it. `item.frozen` on an item without that attribute is a read too, and must guard
 * the commit. Only the prototype is a proxy, so the item stays plain data that `structuredClone` takes.
 */
export function watchedItem({ found, missed }: Read): Values | undefined {
  const note = (target: object, name: string | symbol): void => {
    if (typeof name === 'string' && name && !(name in target) && !PROBES.includes(name)) missed.add(name);
  };
  const watcher = new Proxy(
    {},
    {
      get: (target, name, item) => {
        note(target, name);
        return Reflect.get(target, name, item);
      },
      has: (target, name) => {
        note(target, name);
        return name in target;
      },
    },
  );
  return found && Object.setPrototypeOf(fromItem(found), watcher);
}

/** Joins a read's guard to the write's own condition: DynamoDB takes one action an item. */
export function guarded(write: StagedWrite, read: Read): StagedWrite & Pick<Action, 'isStale'> {
  const { input } = write;
  const found = read.found ?? {};
  const absent = read.found
    ? [...new Set([...read.missed, ...namesWritten(input)])].filter((name) => !Object.hasOwn(found, name))
    : Object.keys(read.check.input.Key ?? {});

  const names = { ...input.ExpressionAttributeNames };
  const values = { ...input.ExpressionAttributeValues };
  const prefix = unusedPrefix(input);
  const terms = [...Object.keys(found), ...absent].map((name, at) => {
    names[`#${prefix}${at}`] = name;
    const value = Object.hasOwn(found, name) && found[name];
    if (!value) return `attribute_not_exists(#${prefix}${at})`;
    values[`:${prefix}${at}`] = value;
    return `#${prefix}${at}=:${prefix}${at}`;
  });
  const own = input.ConditionExpression?.trim();
  const ConditionExpression = [...(own ? [parenthesised(own)] : []), ...terms].join(' AND ');
  if (Buffer.byteLength(ConditionExpression) > MAX_EXPRESSION_BYTES) {
    throw new OnceError(
      'InvalidTransaction',
      `${read.check.label}: a guard on ${terms.length} attributes is over the 4 KB of a condition. Keep wide data in one map attribute.`,
    );
  }

  const differs = (stored: Item | undefined): boolean => {
    if (!stored || !read.found) return stored !== read.found;
    const [before, now] = [fromItem(found), fromItem(stored)];
    const changed = (name: string): boolean => !isDeepStrictEqual(before[name], now[name]);
    return Object.keys(found).some(changed) || absent.some((name) => Object.hasOwn(stored, name));
  };
  return {
    ...write,
    amounts: undefined,
    isStale: own ? differs : () => true,
    input: {
      ...input,
      ConditionExpression,
      ExpressionAttributeNames: names,
      ExpressionAttributeValues: read.found ? values : input.ExpressionAttributeValues,
      ReturnValuesOnConditionCheckFailure: own ? 'ALL_OLD' : undefined,
    },
  };
}

/** The top-level attributes that a write sets or computes from. */
function namesWritten({ Item, UpdateExpression = '', ExpressionAttributeNames = {} }: ActionInput): string[] {
  if (Item) return Object.keys(Item);
  const pathStarts = UpdateExpression.match(/(?<![\w.:#[])#?\w+\b(?!\s*\()/g) ?? [];
  return pathStarts
    .filter((word) => !UPDATE_KEYWORD.test(word))
    .map((word) => (word.startsWith('#') ? (ExpressionAttributeNames[word] ?? word) : word));
}

function unusedPrefix({ ExpressionAttributeNames, ExpressionAttributeValues }: ActionInput): string {
  const taken = Object.keys({ ...ExpressionAttributeNames, ...ExpressionAttributeValues });
  let prefix = 'g';
  while (taken.some((placeholder) => placeholder.startsWith(prefix, 1))) prefix += '_';
  return prefix;
}

/** DynamoDB refuses doubled parentheses. */
function parenthesised(expression: string): string {
  let depth = 0;
  const firstAtTopLevel = [...expression].findIndex((character) => {
    depth += Number(character === '(') - Number(character === ')');
    return depth === 0;
  });
  return firstAtTopLevel === expression.length - 1 ? expression : `(${expression})`;
}
