import { groupBy } from '../../support/lists.js';
import type { Bundler } from './bundler.js';
import { FUNCTION, whyNotRun } from './function.js';
import { FUNCTION_URL, type FunctionUrls } from './function-urls.js';
import { DATA_TYPES } from './provision.js';
import type { Session } from './session.js';
import { type AppOptions, namesOf, pathOf, type Synthesis, synthesize } from './synthesize.js';
import { type App, type Resource, Stack } from './template.js';

export interface BuiltStack {
  readonly name: string;
  /** Its name, its path and its stages. */
  readonly names: readonly string[];
  /** Empty outside any stage. */
  readonly stage: string;
  readonly outputs: Record<string, string>;
}

/** One version of the app, ready to deploy. */
export interface Build extends Pick<Synthesis, 'source' | 'bundler'> {
  readonly stacks: readonly BuiltStack[];
  readonly resources: Resource[];
  /** Equal for two builds with the same templates. */
  readonly templates: string;
  readonly notes: Set<string>;
}

/** Synthesises the app, and bundles the functions that will run and no others. */
export async function buildApp(
  base: Session,
  urls: FunctionUrls,
  options: AppOptions,
  bundled?: string[],
): Promise<Build> {
  const session = { ...base, notes: new Set<string>() };
  const { artifacts, source, isReadyMade, bundler } = await synthesize(session, options, bundled);
  try {
    const app: App = { endpoint: session.aws.endpoint, notes: session.notes, stacks: [], functionUrls: urls.byName };
    for (const { stackName, templateFullPath } of artifacts)
      app.stacks.push(new Stack(app, stackName, templateFullPath));
    const resources = app.stacks.flatMap((stack) => stack.resources());
    refuseTwins(
      artifacts.map(({ stackName, hierarchicalId }) => ({ type: 'Stack', name: stackName, path: hierarchicalId })),
    );
    refuseTwins(resources.filter(({ type }) => type === FUNCTION || DATA_TYPES.includes(type)));
    await urls.open(resources.filter(({ type }) => type === FUNCTION_URL).map(({ name }) => name));

    const unbundled = isReadyMade || bundled ? [] : resources.filter(needsBundle);
    if (!unbundled.every(({ path }) => bundler?.has(path))) {
      // An app that ends its own process, or is not written for Node.js, has to bundle as it synthesises.
      bundler?.stop();
      return await buildApp(
        base,
        urls,
        options,
        artifacts.map(({ hierarchicalId }) => pathOf(hierarchicalId)),
      );
    }
    for (const resource of unbundled) {
      options.signal?.throwIfAborted();
      resource.assetPath = await (bundler as Bundler).bundle(resource.path);
    }

    const stacks = artifacts.map((artifact, at) => ({
      name: artifact.stackName,
      names: namesOf(artifact),
      stage: pathOf(artifact.hierarchicalId).split('/').slice(0, -1).join('/'),
      outputs: (app.stacks[at] as Stack).outputs(),
    }));
    const templates = JSON.stringify(app.stacks.map(({ name, template }) => [name, template]));
    return { source, bundler, stacks, resources, templates, notes: session.notes };
  } catch (error) {
    bundler?.stop();
    throw error;
  }
}

export function needsBundle(resource: Resource): boolean {
  return resource.type === FUNCTION && resource.isBundled === true && !whyNotRun(resource);
}

/** On AWS, stages keep equal names apart by account or Region. Here they would share their data. */
function refuseTwins(things: readonly Pick<Resource, 'type' | 'name' | 'path'>[]): void {
  const twins = groupBy(things, ({ type, name }) => `${type.split('::')[1]} ${name}`).find(({ length }) => length > 1);
  if (!twins) return;
  throw new Error(
    `${twins.map(({ path }) => path).join(' and ')} are both named ${twins[0]?.name}, and one account and Region ` +
      'holds everything here. Run one stack or stage at a time: sqs-once dev NAME.',
  );
}
