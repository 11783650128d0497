import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { AssetHashType, DockerImage } from 'aws-cdk-lib';
import { Code } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { type BundlingOptions, bundle } from './bundle.js';
import { refuse } from './refusals.js';

export function bundledCode(scope: Construct, entry: string, exportName: string, options?: BundlingOptions): Code {
  const file = resolve(entry);
  if (!existsSync(file)) {
    refuse(scope, `entry is ${JSON.stringify(entry)}, and ${file} does not exist. Give its path from cdk.json.`);
  }
  return Code.fromAsset(dirname(file), {
    assetHashType: AssetHashType.OUTPUT,
    bundling: {
      // No container runs. CDK requires an image, and tells one directory's assets apart by their command.
      image: DockerImage.fromRegistry('unused'),
      command: [file, exportName, JSON.stringify(options ?? {})],
      local: {
        tryBundle(outputDirectory: string): boolean {
          bundle(file, exportName, outputDirectory, options);
          return true;
        },
      },
    },
  });
}

/** The package holds the sweeper prebuilt, beside dist/infra. A checkout that runs from source bundles it afresh. */
export function sweeperCode(scope: Construct): Code {
  const beside = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
  return existsSync(beside('../sweeper'))
    ? Code.fromAsset(beside('../sweeper'))
    : bundledCode(scope, beside('../handlers/sweeper.ts'), 'handler');
}
