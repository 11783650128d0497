import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import type * as Esbuild from 'esbuild';
import { findUp } from './packages.js';

// A process of its own, because CDK bundles synchronously and esbuild's synchronous API takes no plugins.

export interface BuildRequest {
  readonly esbuildPath: string;
  readonly options: Esbuild.BuildOptions;
  readonly outdir: string;
  /** The source of a pattern for the names of the AWS SDK's packages. */
  readonly sdk: string;
}

export type BuildAnswer = { readonly metafile: Esbuild.Metafile } | { readonly error: string };

const { esbuildPath, options, outdir, sdk }: BuildRequest = JSON.parse(readFileSync(0, 'utf8'));
const esbuild: typeof Esbuild = createRequire(esbuildPath)(esbuildPath);

/** The SDK's ES modules can be tree-shaken. Any other package's may differ from what Node loads. */
async function sdkAsModules(): Promise<Esbuild.Plugin> {
  let modules: Esbuild.PluginBuild;
  const resolver = await esbuild.context({
    ...options,
    mainFields: ['module', 'main'],
    conditions: ['module'],
    logLevel: 'silent',
    plugins: [
      {
        name: 'resolver',
        setup(build): void {
          modules = build;
        },
      },
    ],
  });
  const answers = new Map<string, Promise<Esbuild.ResolveResult>>();
  return {
    name: 'sdk-as-modules',
    setup(build): void {
      build.onResolve({ filter: new RegExp(`^${sdk}`) }, async ({ path: name, kind, resolveDir }) => {
        // Asking is slow, and all who find one copy of a package get the same answer.
        const key = JSON.stringify([
          name,
          kind,
          findUp(resolveDir, join('node_modules', ...name.split('/', 2))) ?? resolveDir,
        ]);
        const asked = answers.get(key) ?? modules.resolve(name, { kind, resolveDir });
        answers.set(key, asked);
        const { errors, path, external, sideEffects } = await asked;
        return errors.length > 0 ? undefined : { path, external, sideEffects };
      });
      build.onDispose(() => resolver.dispose());
    },
  };
}

async function answer(): Promise<BuildAnswer> {
  const plugins = [await sdkAsModules()];
  const { outputFiles, metafile } = await esbuild.build({ ...options, plugins, write: false, metafile: true });
  mkdirSync(outdir, { recursive: true });
  for (const { path, contents } of outputFiles) writeFileSync(join(outdir, basename(path)), contents);
  return { metafile };
}

process.stdout.write(JSON.stringify(await answer().catch((error: Error) => ({ error: error.message }))));
