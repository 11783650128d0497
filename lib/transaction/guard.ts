import { isDeepStrictEqual } from 'node:util';
import type { Item } from '../store/items.js';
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
const OPERATOR = /<>|[<>]?=|[<>]|\b(AND|OR|NOT|BETWEEN|IN)\b|\w\(/gi;
const MAX_OPERATORS = 300;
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
export function guarded(staged: StagedWrite, read: Read): StagedWrite & Pick<Action, 'isStale'> {
  const write = staged.input.Item && read.found ? changesOnly(staged, staged.input.Item, read.found, read) : staged;
  const { input } = write;
  const found = read.found ?? {};
  const absent = read.found
    ? [...new Set([...read.missed, ...namesWritten(input)])].filter((name) => !Object.hasOwn(found, name))
    : Object.keys(read.check.input.Key ?? {});

  const names = { ...input.ExpressionAttributeNames };
  const values = { ...input.ExpressionAttributeValues };
  const prefix = unusedPrefix(input, 'g');
  const terms = [...Object.keys(found), ...absent].map((name, at) => {
    names[`#${prefix}${at}`] = name;
    const value = Object.hasOwn(found, name) && found[name];
    if (!value) return `attribute_not_exists(#${prefix}${at})`;
    values[`:${prefix}${at}`] = value;
    return `#${prefix}${at}=:${prefix}${at}`;
  });
  const own = input.ConditionExpression?.trim();
  const ConditionExpression = [...(own ? [parenthesised(own)] : []), ...terms].join(' AND ');
  const operators = ConditionExpression.match(OPERATOR)?.length ?? 0;
  if (operators > MAX_OPERATORS || Buffer.byteLength(ConditionExpression) > MAX_EXPRESSION_BYTES) {
    throw new OnceError(
      'InvalidTransaction',
      `${read.check.label}: a guard on ${terms.length} attributes is more than a condition can hold. Keep wide data in one map attribute.`,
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

/**
 * No condition can say "and no other attribute", so a put would erase one that a rival added after the read.
 * Writing just the difference from what was read leaves it alone.
 */
function changesOnly(put: StagedWrite, item: Item, found: Item, { check }: Read): StagedWrite {
  const { input } = put;
  const Key = check.input.Key as Item;
  const [before, after] = [new Map(Object.entries(found)), new Map(Object.entries(item))];
  const changed = [...new Set([...after.keys(), ...before.keys()])].filter(
    (name) => !Object.hasOwn(Key, name) && !isDeepStrictEqual(before.get(name), after.get(name)),
  );
  const names = { ...input.ExpressionAttributeNames };
  const values = { ...input.ExpressionAttributeValues };
  const prefix = unusedPrefix(input, 'p');
  const clauses: Record<'SET' | 'REMOVE', string[]> = { SET: [], REMOVE: [] };
  changed.forEach((name, at) => {
    const value = after.get(name);
    names[`#${prefix}${at}`] = name;
    if (value) values[`:${prefix}${at}`] = value;
    clauses[value ? 'SET' : 'REMOVE'].push(value ? `#${prefix}${at} = :${prefix}${at}` : `#${prefix}${at}`);
  });
  const parts = Object.entries(clauses).flatMap(([verb, list]) =>
    list.length > 0 ? `${verb} ${list.join(', ')}` : [],
  );
  const UpdateExpression = parts.join(' ') || undefined;
  return {
    ...put,
    kind: UpdateExpression ? 'Update' : 'ConditionCheck',
    input: {
      ...input,
      Item: undefined,
      Key,
      UpdateExpression,
      ExpressionAttributeNames: names,
      ExpressionAttributeValues: values,
    },
  };
}

/** The top-level attributes that an update sets or computes from. */
function namesWritten({ UpdateExpression = '', ExpressionAttributeNames = {} }: ActionInput): string[] {
  const pathStarts = UpdateExpression.match(/(?<![\w.:#[])#?\w+\b(?!\s*\()/g) ?? [];
  return pathStarts
    .filter((word) => !UPDATE_KEYWORD.test(word))
    .map((word) => (word.startsWith('#') ? (ExpressionAttributeNames[word] ?? word) : word));
}

function unusedPrefix({ ExpressionAttributeNames, ExpressionAttributeValues }: ActionInput, start: string): string {
  const taken = Object.keys({ ...ExpressionAttributeNames, ...ExpressionAttributeValues });
  let prefix = start;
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
