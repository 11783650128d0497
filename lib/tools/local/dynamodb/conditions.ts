import type { Wire } from '../types.js';
import { engine, type Item } from './engine.js';

type Value = Wire | undefined;

/**
 * Evaluates a condition or filter that the engine parsed. The engine's own evaluation compares maps and list elements
 * by identity, and takes `false` and the empty string for absent; only its ordering comparisons are used here.
 */
export function holds(expression: Wire, item: Item): boolean {
  const { type, name, args } = expression;
  if (type === 'and') return args.every((part: Wire) => holds(part, item));
  if (type === 'or') return args.some((part: Wire) => holds(part, item));
  if (type === 'not') return !holds(args[0], item);

  const operator = type === 'function' ? name : type;
  const [value, ...operands]: Value[] = args.map((argument: Wire) => resolve(argument, item));
  const [operand] = operands;
  switch (operator) {
    case '=':
    case 'in':
      return operands.some((candidate) => equal(value, candidate));
    case '<>':
      return !equal(value, operand);
    case 'attribute_exists':
      return value !== undefined;
    case 'attribute_not_exists':
      return value === undefined;
    case 'attribute_type':
      return typeOf(value) === operand?.S;
    case 'contains':
      if (value?.L) return value.L.some((element: Wire) => equal(element, operand));
      return engine.compare(operator, value, operands) === true;
    default:
      return (
        ['S', 'N', 'B'].includes(typeOf(value)) &&
        operands.every((other) => typeOf(other) === typeOf(value)) &&
        engine.compare(operator, value, operands)
      );
  }
}

function typeOf(value: Value): string {
  return Object.keys(value ?? {})[0] ?? 'absent';
}

function resolve(argument: Wire, item: Item): Value {
  if (Array.isArray(argument)) return argument.reduce<Value>(child, { M: item });
  if (argument.type !== 'function') return argument;
  const value = resolve(argument.args[0], item);
  const sized = value?.B === undefined ? value?.S : Buffer.from(value.B, 'base64');
  const size = (sized ?? value?.SS ?? value?.NS ?? value?.BS ?? value?.L ?? (value?.M && Object.keys(value.M)))?.length;
  return size === undefined ? undefined : { N: String(size) };
}

function child(parent: Value, step: string | number): Value {
  const container = typeof step === 'number' ? parent?.L : parent?.M;
  return container && Object.hasOwn(container, step) ? container[step] : undefined;
}

/** Numbers and binary values were normalised on the way in, so their text can be compared. */
function equal(left: Value, right: Value): boolean {
  const type = typeOf(left);
  if (!left || !right || type !== typeOf(right)) return false;
  const [mine, theirs] = [left[type], right[type]];
  if (typeof mine !== 'object') return mine === theirs;

  const keys = Object.keys(mine);
  if (keys.length !== Object.keys(theirs).length) return false;
  if (type === 'M' || type === 'L')
    return keys.every((key) => Object.hasOwn(theirs, key) && equal(mine[key], theirs[key]));
  return new Set([...mine, ...theirs]).size === keys.length;
}
