import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

const source = (name: string): string => fileURLToPath(new URL(`../lib/tools/console/page/${name}`, import.meta.url));

/** Bundles the console's page, Preact included. The server looks for it in `dist/page`. */
export function buildPage(outDirectory: string): void {
  buildSync({
    entryPoints: ['index.html', 'main.tsx', 'style.css', 'icon.svg'].map(source),
    outdir: outDirectory,
    loader: { '.html': 'copy', '.svg': 'copy' },
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2023',
    sourcemap: 'external',
  });
}
