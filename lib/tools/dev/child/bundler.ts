// Preloaded into the CDK app, which runs with bundling switched off. It notes how each function is to be bundled, and
// stays after the synthesis to do that on request. So a change to a handler needs no new synthesis, whichever construct
// made its function. Any other Node.js process that inherits the preload finds nothing to bundle, and ends as usual.
import Module, { createRequire } from 'node:module';
import { connect } from 'node:net';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type * as Cdk from 'aws-cdk-lib';
import type { AssetCode } from 'aws-cdk-lib/aws-lambda';
import { toError } from '../../../support/errors.js';
import { BUNDLER_SOCKET, BUNDLING_STACKS, type BundleReply, type BundlerGreeting } from './protocol.js';

interface Recipe {
  readonly cdk: typeof Cdk;
  readonly sourcePath: string;
  readonly bundling: Cdk.BundlingOptions;
}

/** By the function's construct path. */
const recipes = new Map<string, Recipe>();
const noted = new WeakSet<object>();

// Loading CDK from here would cost `npx` and every other wrapper a second, so this waits for the app to do it.
const { require: load } = Module.prototype;
Module.prototype.require = function (this: Module, id: string): unknown {
  const exported = load.call(this, id);
  if (id === './code' && Object.hasOwn(Object(exported), 'AssetCode') && exported.AssetCode) {
    noteRecipes(exported.AssetCode, this.filename);
  }
  return exported;
} as typeof load;

function noteRecipes({ prototype }: typeof AssetCode, cdkFile: string): void {
  if (noted.has(prototype)) return;
  noted.add(prototype);
  const { bind } = prototype;
  prototype.bind = function (this: AssetCode, scope): ReturnType<typeof bind> {
    const { bundling } = Object(this).options;
    if (bundling) {
      // CDK synthesises in a `beforeExit` listener of its own, which may come after this one.
      if (recipes.size === 0) process.once('beforeExit', () => setImmediate(serve));
      const cdk = createRequire(cdkFile)('aws-cdk-lib/core');
      recipes.set(scope.node.path, { cdk, sourcePath: resolve(this.path), bundling });
    }
    return bind.call(this, scope);
  };
}

async function serve(): Promise<void> {
  if (process.exitCode) return;
  const socket = connect(process.env[BUNDLER_SOCKET] as string).on('error', () => process.exit());
  const send = (message: BundlerGreeting | BundleReply): void => void socket.write(`${JSON.stringify(message)}\n`);
  const functions = [...recipes].map(([path, { sourcePath, bundling }]) => [
    path,
    { sourcePath, command: bundling.command },
  ]);
  send({ scripts: await loadedScripts(), functions: Object.fromEntries(functions) });
  for await (const line of createInterface(socket)) {
    try {
      send({ directory: bundle(recipes.get(JSON.parse(line)) as Recipe) });
    } catch (error) {
      send({ error: toError(error).message });
    }
  }
}

function bundle({ cdk, ...recipe }: Recipe): string {
  cdk.AssetStaging.clearAssetHashCache();
  const stack = new cdk.Stack(new cdk.App({ autoSynth: false, postCliContext: { [BUNDLING_STACKS]: ['**'] } }));
  return new cdk.AssetStaging(stack, 'Code', { ...recipe, assetHashType: cdk.AssetHashType.OUTPUT }).absoluteStagedPath;
}

/** Only the debugger lists ES modules, whatever their loader. It misses CommonJS ones that were garbage-collected. */
async function loadedScripts(): Promise<string[]> {
  const session = new (await import('node:inspector')).Session();
  const urls: string[] = [];
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
  session.post('Debugger.enable');
  session.disconnect();
  const files = urls.filter((url) => url.startsWith('file:')).map((url) => fileURLToPath(url));
  return [...files, ...Object.keys(createRequire(process.execPath).cache)].filter(
    (file) => !file.includes('node_modules'),
  );
}
