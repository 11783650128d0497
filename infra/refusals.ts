import { Arn, ArnFormat, type IResource, Stack, Token } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { NAME_PATTERN } from '../lib/store/keys.js';

class Refusal extends Error {}

export function refuse(scope: IConstruct, problem: string): never {
  throw new Refusal(`${scope.node.path}: ${problem}`);
}

/** Refuses with each of the problems that is a text. */
export function refuseAny(scope: IConstruct, problems: readonly (string | false | undefined)[]): void {
  mapTogether(problems, (problem) => problem && refuse(scope, problem));
}

/** Takes every step even if some are refused, so that one synth reports all of them, each on a line. */
export function together<T extends unknown[]>(...steps: { [At in keyof T]: () => T[At] }): T {
  const refusals: string[] = [];
  const results = steps.map((step) => {
    try {
      return step();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return refusals.push(error.message);
    }
  });
  if (refusals.length > 0) throw new Refusal(refusals.join('\n'));
  return results as T;
}

export function mapTogether<T, Result>(items: readonly T[], step: (item: T) => Result): Result[] {
  return together(...items.map((item) => () => step(item)));
}

export function checkName(scope: IConstruct, prop: string, name: string): void {
  if (typeof name === 'string' && NAME_PATTERN.test(name)) return;
  refuse(
    scope,
    `${prop} is ${JSON.stringify(name)}. Use a fixed text of 1 to 64 ASCII letters, digits, "_", "." or "-" ` +
      'that starts with a letter or digit.',
  );
}

export function checkRange(scope: IConstruct, prop: string, value: number, least: number, most: number): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  const shown = Token.isUnresolved(value) ? 'not known until deployment' : value;
  refuse(scope, `${prop} is ${shown}. Set it to a whole number from ${least} to ${most}.`);
}

/** Passes when either side is known only at deployment. */
export function checkSame(
  scope: IConstruct,
  part: 'account' | 'region',
  label: string,
  resource: IResource,
  arn: string,
): void {
  // An imported table's `env` is that of the stack that imported it, whatever its ARN says.
  const place = Token.isUnresolved(arn) ? resource.env : Arn.split(arn, ArnFormat.NO_RESOURCE_NAME);
  const [ours, theirs] = [Stack.of(scope)[part], place[part]];
  if (ours === theirs || Token.isUnresolved(ours) || Token.isUnresolved(theirs)) return;
  refuse(scope, `${label} is in ${part} ${theirs} and this stack in ${ours}. Put both in one ${part}.`);
}

/** The other constructs of a class, in every stack of the app. */
export function othersInApp<T extends IConstruct>(self: T, type: abstract new (...args: never[]) => T): T[] {
  return self.node.root.node.findAll().filter((other): other is T => other !== self && other instanceof type);
}
