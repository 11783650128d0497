import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import conditionParser from 'dynalite/db/conditionParser.js';
import { holds } from '../../../lib/tools/local/dynamodb/conditions.js';
import type { Wire } from '../../../lib/tools/local/types.js';

export type Item = Record<string, AttributeValue>;

export interface Expressions {
  readonly ConditionExpression?: string;
  readonly UpdateExpression?: string;
  readonly ExpressionAttributeNames?: Readonly<Record<string, string>>;
  readonly ExpressionAttributeValues?: Item;
}

const CLAUSE = /(SET|ADD|REMOVE) (.+?)(?= (?:SET|ADD|REMOVE) |$)/g;
const COMMA_BETWEEN_CHANGES = /,\s*(?![^(]*\))/;
const CHANGE = /^(#\w+)(?: (?:= )?(?:(:\w+)|if_not_exists\(\1, (:\w+)\)))?$/;

// Parsing takes far longer than judging, and the stub shares its processor with what is measured.
const parsedConditions = new Map<string, Wire>();

/** Judges a condition as the local services do. */
export function conditionHolds(expressions: Expressions, stored: Item = {}): boolean {
  const { ConditionExpression, ExpressionAttributeNames: attrNames, ExpressionAttributeValues = {} } = expressions;
  if (!ConditionExpression) return true;
  const id = ConditionExpression + JSON.stringify(attrNames);
  if (!parsedConditions.has(id)) {
    const attrVals = Object.fromEntries(Object.keys(ExpressionAttributeValues).map((name) => [name, { N: name }]));
    const parsed = conditionParser.parse(ConditionExpression, {
      context: { attrNames, attrVals, isReserved: () => false },
    });
    if (typeof parsed === 'string') throw new Error(`${ConditionExpression}: ${parsed}`);
    parsedConditions.set(id, parsed.expression);
  }
  const withValues = (node: Wire): Wire =>
    node.args ? { ...node, args: node.args.map(withValues) } : (ExpressionAttributeValues[node.N] ?? node);
  return holds(withValues(parsedConditions.get(id) as Wire), stored);
}

/** Applies an update of top-level attributes, and throws for any other. */
export function updated(expressions: Expressions, before: Item): Item {
  const { UpdateExpression = '', ExpressionAttributeNames = {}, ExpressionAttributeValues = {} } = expressions;
  const item = { ...before };
  for (const [, verb, changes = ''] of UpdateExpression.matchAll(CLAUSE)) {
    for (const change of changes.split(COMMA_BETWEEN_CHANGES)) {
      const [, placeholder = '', always, ifAbsent = ''] = CHANGE.exec(change) ?? [];
      const name = ExpressionAttributeNames[placeholder];
      const value = ExpressionAttributeValues[always ?? ifAbsent];
      if (name && verb === 'REMOVE') delete item[name];
      else if (!name || !value) throw new Error(`The stub cannot apply ${UpdateExpression}`);
      else if (verb === 'ADD') item[name] = added(item[name], value);
      else if (always || !item[name]) item[name] = value;
    }
  }
  return item;
}

function added(stored: AttributeValue | undefined, { N, SS }: AttributeValue): AttributeValue {
  return SS ? { SS: [...new Set([...(stored?.SS ?? []), ...SS])] } : { N: String(Number(stored?.N ?? 0) + Number(N)) };
}
