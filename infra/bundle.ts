import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type BuildOptions, buildSync } from 'esbuild';

export type BundlingOptions = Pick<
  BuildOptions,
  'alias' | 'define' | 'external' | 'loader' | 'minify' | 'sourcemap' | 'tsconfig'
>;

// CommonJS dependencies expect these three, which an ES module lacks.
const REQUIRE = "import{createRequire as __onceRequire}from'node:module';const require=__onceRequire(import.meta.url);";
const MODULE_PATHS = { __dirname: 'import.meta.dirname', __filename: 'import.meta.filename' };

/** Writes `index.mjs`, which exports the entry's `exportName` as `handler`, and the chunks that it imports. */
export function bundle(entry: string, exportName: string, outdir: string, options: BundlingOptions = {}): void {
  const { outputFiles } = buildSync({
    minify: true,
    // `stackOf` reads the maps, and only when something fails.
    sourcemap: true,
    sourcesContent: Boolean(options.sourcemap),
    ...options,
    // A re-export makes a missing handler a build error, and suits CommonJS entries too.
    stdin: {
      contents: `export { ${JSON.stringify(exportName)} as handler } from ${JSON.stringify(`./${basename(entry)}`)};`,
      resolveDir: dirname(entry),
    },
    // Our maps name each source from the project's folder. One that was asked for is left as esbuild makes it.
    outdir: options.sourcemap ? outdir : process.cwd(),
    absWorkingDir: process.cwd(),
    write: false,
    entryNames: 'index',
    outExtension: { '.js': '.mjs' },
    bundle: true,
    platform: 'node',
    target: 'node22',
    format: 'esm',
    // The SDK's ES modules can be tree-shaken; its CommonJS build cannot.
    mainFields: ['module', 'main'],
    // What is imported on demand, such as the SNS and EventBridge clients, is not even parsed at a cold start.
    splitting: true,
    // Error classes often take their name from the class, and dead letters are grouped by it.
    keepNames: true,
    banner: { js: REQUIRE },
    define: { ...MODULE_PATHS, ...options.define },
    logLevel: 'warning',
  });
  mkdirSync(outdir, { recursive: true });
  for (const { path, contents } of outputFiles) writeFileSync(join(outdir, basename(path)), contents);
}
