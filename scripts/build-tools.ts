import { build, type Plugin } from 'esbuild';
import manifest from '../package.json' with { type: 'json' };

const INSTALLED = [manifest.name, ...Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })];

const isInstalled = (path: string): boolean => INSTALLED.some((name) => `${path}/`.startsWith(`${name}/`));

/**
 * Our modules go on importing each other by path, so each exists once, with its state and its classes, and finds its
 * neighbours where the source has them. A bundled package takes in all it imports, in the versions that it asks for.
 */
function keepOurImports(toolsDirectory: string): Plugin {
  return {
    name: 'keep-our-imports',
    setup(bundler): void {
      bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
        const isKept = importer.startsWith(toolsDirectory) && (path.startsWith('.') || isInstalled(path));
        return isKept ? { external: true } : undefined;
      });
    },
  };
}

/** dynalite imports LevelDB, which is native, for a store that the local DynamoDB never opens. */
const leaveOutLevelDb: Plugin = {
  name: 'leave-out-leveldb',
  setup(bundler): void {
    bundler.onResolve({ filter: /^(memory-)?level$/ }, ({ path }) => ({ path, namespace: 'left-out' }));
    bundler.onLoad({ filter: /./, namespace: 'left-out' }, () => ({ contents: '' }));
  },
};

/** Rewrites the compiled tools in place, taking in each package that they import and that users do not install. */
export async function bundleToolDependencies(toolsDirectory: string): Promise<void> {
  await build({
    absWorkingDir: toolsDirectory,
    entryPoints: ['**/*.js'],
    outbase: '.',
    outdir: '.',
    allowOverwrite: true,
    chunkNames: 'bundled/[hash]',
    bundle: true,
    splitting: true,
    platform: 'node',
    format: 'esm',
    keepNames: true,
    plugins: [keepOurImports(toolsDirectory), leaveOutLevelDb],
    // CommonJS packages require Node's own modules.
    banner: {
      js: "import { createRequire as __onceRequire } from 'node:module'; const require = __onceRequire(import.meta.url);",
    },
    sourcemap: 'external',
  });
}
