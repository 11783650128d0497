import { isObject, parseIfJson } from '../../message/json.js';
import type { Consumer } from './target.js';

export interface StackContents {
  readonly consumers: Required<Consumer>[];
  readonly tableNames: string[];
}

/** Finds what the constructs say of themselves among the values of stack outputs. */
export function contentsOf(outputValues: readonly unknown[]): StackContents {
  const parts = outputValues
    .map(parseIfJson)
    .filter(isObject)
    .filter(({ sqsOnce }) => sqsOnce);
  return {
    consumers: parts.filter(({ sqsOnce }) => sqsOnce === 'consumer') as unknown as Required<Consumer>[],
    tableNames: [...new Set(parts.map(({ tableName }) => String(tableName)))],
  };
}
