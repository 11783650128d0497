import type { Build } from './build.js';
import type { RunningConsole } from './consoles.js';
import type { Deployment } from './deploy.js';

interface Version {
  readonly build: Build;
  readonly deployment: Deployment;
}

/** What a change to the stacks did, in sentences. It leaves out all that the start has told already. */
export function describeChanges(
  before: Version,
  after: Version,
  urls: ReadonlyMap<string, string>,
  consoles: readonly RunningConsole[],
): string[] {
  const only = (one: Version, other: Version, list: (version: Version) => string[]): string[] =>
    list(one).filter((item) => !list(other).includes(item));
  const holders = ({ deployment }: Version): string[] => [
    ...deployment.tableNames.map((name) => `table ${name}`),
    ...deployment.bucketNames.map((name) => `bucket ${name}`),
    ...deployment.queueUrls.map((url) => `queue ${url.split('/').at(-1)}`),
  ];
  const remarks = ({ build, deployment }: Version): string[] => [
    ...build.notes,
    ...[...deployment.functions.keys()].map((name) => `The function ${name} is new.`),
    ...deployment.functionUrls.map(({ name, target }) => `${target.name} answers at ${urls.get(name)}`),
    ...deployment.notRun.filter(({ reason }) => reason).map(({ path, reason }) => `${path} is not run: ${reason}.`),
  ];
  return [
    ...only(after, before, holders).map((holder) => `The ${holder} was added.`),
    ...only(before, after, holders).map(
      (holder) => `The ${holder} has left the stacks. Its data stays under that name until dev stops.`,
    ),
    ...after.deployment.losses,
    ...only(after, before, remarks),
    ...consoles.map(({ label, url }) => `The console${label && ` of ${label}`} is now at ${url}`),
  ];
}
