import { isObject } from '../../message/json.js';
import { ACCOUNT, REGION } from '../local/identity.js';
import type { Wire } from '../local/index.js';

type Value = Wire[string];

/** What intrinsic functions ask of the stack that they stand in. */
export interface Scope {
  readonly endpoint: string;
  readonly template: Wire;
  reference(logicalId: string, attribute?: string): Value;
  importValue(exportName: string): string;
  stackOutput(stackName: string, outputName: string): string;
}

/** Each gets its argument resolved. */
const FUNCTIONS: Readonly<Record<string, (argument: Value, scope: Scope) => Value>> = {
  Ref: (name, scope) => scope.reference(name),
  'Fn::GetAtt': (path, scope) => dotted([path].flat().join('.'), scope),
  'Fn::ImportValue': (name, scope) => scope.importValue(name),
  'Fn::GetStackOutput': ({ StackName, OutputName }, scope) => scope.stackOutput(StackName, OutputName),
  'Fn::FindInMap': ([map, key, field, fallback], { template }) =>
    template.Mappings?.[map]?.[key]?.[field] ?? fallback?.DefaultValue,
  'Fn::Join': ([separator, parts]) => [parts].flat().join(separator),
  'Fn::Split': ([separator, text]) => String(text).split(separator),
  'Fn::Select': ([index, list]) => list[index],
  'Fn::Base64': (text) => Buffer.from(text).toString('base64'),
  'Fn::GetAZs': () => ['a', 'b', 'c'].map((zone) => REGION + zone),
  'Fn::ToJsonString': (value) => JSON.stringify(value),
  'Fn::Equals': ([left, right]) => String(left) === String(right),
  'Fn::Not': ([holds]) => !holds,
  'Fn::And': (conditions) => conditions.every(Boolean),
  'Fn::Or': (conditions) => conditions.some(Boolean),
  'Fn::Sub'(argument, scope) {
    const [text, variables = {}] = [argument].flat();
    return text.replace(/\$\{(!?)([^}]*)\}/g, (_match: string, literal: string, name: string) =>
      literal ? `\${${name}}` : (variables[name] ?? dotted(name, scope)),
    );
  },
};

/** `AWS::NoValue` resolves to undefined, and drops out of lists and objects. */
export function resolve(value: Value, scope: Scope): Value {
  if (typeof value === 'string') return localise(value, scope);
  if (Array.isArray(value)) return value.map((item) => resolve(item, scope)).filter((item) => item !== undefined);
  if (!isObject(value)) return value;

  const entries = Object.entries<Value>(value);
  const [name = '', argument] = entries.length === 1 ? (entries[0] ?? []) : [];
  if (name === 'Fn::If') return resolve(argument[holds(argument[0], scope) ? 1 : 2], scope);
  if (name === 'Condition' && scope.template.Conditions?.[argument]) return holds(argument, scope);
  if (Object.hasOwn(FUNCTIONS, name)) {
    const result = FUNCTIONS[name]?.(resolve(argument, scope), scope);
    return typeof result === 'string' ? localise(result, scope) : result;
  }
  return Object.fromEntries(
    entries.map(([key, item]) => [key, resolve(item, scope)]).filter(([, item]) => item !== undefined),
  );
}

export function holds(condition: string | undefined, scope: Scope): boolean {
  return condition === undefined || resolve(scope.template.Conditions[condition], scope) === true;
}

function dotted(path: string, scope: Scope): Value {
  const [logicalId = '', ...attribute] = path.split('.');
  return scope.reference(logicalId, attribute.join('.') || undefined);
}

/** A stack with an `env`, or an imported queue, spells out an account and Region. Here there is one of each. */
function localise(text: string, { endpoint }: Scope): string {
  return text
    .replace(/\barn:aws[\w-]*:(dynamodb|sqs|sns|events|lambda):[\w-]+:\d{12}:/g, `arn:aws:$1:${REGION}:${ACCOUNT}:`)
    .replace(/https:\/\/sqs\.[\w.-]+\/\d{12}\//g, `${endpoint}/${ACCOUNT}/`);
}
