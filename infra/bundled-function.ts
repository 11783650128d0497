import { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import type { BundlingOptions } from './bundle.js';
import { bundledCode } from './bundled-code.js';
import { type FunctionSettings, withDefaults } from './function-defaults.js';

export interface BundledFunctionOptions extends FunctionSettings {
  /**
   * The entry's export that Lambda calls.
   * @default 'handler'
   */
  readonly handler?: string;
  /**
   * Further esbuild options, and `nodeModules` for packages that cannot be bundled.
   * @default - minified, with every dependency inside
   */
  readonly bundling?: BundlingOptions;
}

export interface BundledFunctionProps extends BundledFunctionOptions {
  /** The handler's source file: absolute, or from the directory of cdk.json. */
  readonly entry: string;
}

/** A Node 24 function on arm64, bundled as ES modules with the SDK inside, with a log group and role of its own. */
export class BundledFunction extends LambdaFunction {
  constructor(
    scope: Construct,
    id: string,
    { entry, handler = 'handler', bundling, ...settings }: BundledFunctionProps,
  ) {
    super(scope, id, {
      ...withDefaults(scope, id, settings),
      code: bundledCode(scope, entry, handler, { ...settings, bundling }),
    });
  }
}
