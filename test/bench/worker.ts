import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { bundle } from '../../infra/bundle.js';

/** Bundles an entry as the constructs do. Each `run` is a fresh process that imports it and calls its handler. */
export function worker(entry) {
  const directory = join(import.meta.dirname, '../../.cache/bench', entry);
  bundle(join(import.meta.dirname, entry), 'handler', directory);
  const url = JSON.stringify(pathToFileURL(join(directory, 'index.mjs')));

  async function evaluate(script, endpoint, flags = []) {
    const env = {
      AWS_ENDPOINT_URL: endpoint,
      AWS_REGION: 'us-east-1',
      AWS_ACCESS_KEY_ID: 'local',
      AWS_SECRET_ACCESS_KEY: 'local',
      AWS_EC2_METADATA_DISABLED: 'true',
      ONCE_TABLE: 'store',
    };
    const source = `process.stdout.write('\\n' + JSON.stringify(await (async () => { ${script} })()), () => process.exit());`;
    const options = { env, maxBuffer: 1e9 };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      [...flags, '--input-type=module', '-e', source],
      options,
    );
    return JSON.parse(stdout.slice(stdout.lastIndexOf('\n')));
  }

  return {
    run: (endpoint, input, flags?) =>
      evaluate(`return (await import(${url})).handler(${JSON.stringify(input)});`, endpoint, flags),
    importMs: (endpoint) =>
      evaluate(`const start = performance.now(); await import(${url}); return performance.now() - start;`, endpoint),
  };
}
