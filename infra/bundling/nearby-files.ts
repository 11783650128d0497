import { cpSync, existsSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import type { Source } from './inspect.js';

const FROM_URL = /new URL\(\s*(["'`][^"'`$\n]+["'`])\s*,\s*import\.meta\.url/g;
const FROM_DIRECTORY = /(?:__dirname|import\.meta\.dirname)((?:\s*[,+]\s*["'`][^"'`$\n]*["'`])+|\}[^`$\n]+)/g;
const CODE = /\.([cm]?[jt]sx?|node)$/;

/**
 * Code that finds a file from its own place will look beside the bundle, so the file is copied there. It returns those
 * for which that cannot work. Only paths that are written out in the code are found.
 */
export function shipNearbyFiles(sources: readonly Source[], outdir: string): { reader: string; file: string }[] {
  const shipped = new Map<string, string>();
  return sources.flatMap(({ file: reader, text }) =>
    pathsIn(text).flatMap((written) => {
      const file = join(dirname(reader), written);
      const path = relative(dirname(reader), file);
      const parts = path.split(sep);
      if (!existsSync(file) || shipped.get(path) === file) return [];
      if (parts.every((part) => part === '..' || part === '') || parts.some(isHidden)) return [];
      if (parts[0] === '..' || CODE.test(path) || shipped.has(path)) return { reader, file };
      shipped.set(path, file);
      const filter = (from: string): boolean => !relative(file, from).split(sep).some(isHidden);
      cpSync(file, join(outdir, path), { recursive: true, dereference: true, filter });
      return [];
    }),
  );
}

/** A file such as `.env` holds one machine's settings and secrets, which must not be deployed unasked. */
function isHidden(name: string): boolean {
  return name.startsWith('.') && name !== '..';
}

function pathsIn(text: string): string[] {
  const paths = [...text.matchAll(FROM_URL), ...text.matchAll(FROM_DIRECTORY)].map(([, found = '']) =>
    found.startsWith('}')
      ? found.slice(1)
      : [...found.matchAll(/(\+\s*)?["'`](.*?)["'`]/g)].map(([, plus, part]) => (plus ? part : `/${part}`)).join(''),
  );
  return [...new Set(paths)];
}
