import { Duration, Names, Stack } from 'aws-cdk-lib';
import {
  CfnEventSourceMapping,
  type CfnFunction,
  type EventSourceMapping,
  Function as LambdaFunction,
} from 'aws-cdk-lib/aws-lambda';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { BundledFunction, type BundledFunctionOptions } from './bundled-function.js';
import type { LimitProps, Limits } from './consumer-limits.js';
import { DEFAULT_TIMEOUT } from './function-defaults.js';
import { refuse, refuseAny } from './refusals.js';

export interface FunctionChoice {
  /** The handler's source file: absolute, or from the directory of cdk.json. Give this or `function`. */
  readonly entry?: string;
  /** With `entry`: further props of the function, such as `memorySize`, `environment`, `vpc` and `bundling`. */
  readonly functionProps?: Omit<BundledFunctionOptions, 'timeout'>;
  /**
   * Your own function, such as a `NodejsFunction`, in place of `entry`. It gets the environment, the grants and the
   * mapping, and the queue's settings follow from its timeout.
   */
  readonly function?: LambdaFunction;
}

/** What the other settings must agree with. */
export interface FunctionFacts {
  readonly timeout: Duration;
  readonly reservedConcurrency: number | undefined;
  readonly environment: Readonly<Record<string, unknown>>;
}

const LAMBDA_DEFAULT_TIMEOUT_SECONDS = 3;

export function functionFacts(scope: Construct, props: FunctionChoice & LimitProps): FunctionFacts {
  const { function: own, entry, functionProps, timeout } = props;
  if (!own) {
    if (entry === undefined) refuse(scope, "Give entry, the handler's source file, or function, one of your own.");
    return {
      timeout: timeout ?? DEFAULT_TIMEOUT,
      reservedConcurrency: functionProps?.reservedConcurrentExecutions,
      environment: functionProps?.environment ?? {},
    };
  }
  if (!(own instanceof LambdaFunction)) {
    refuse(scope, 'function is imported or an alias, so its settings are out of reach. Pass the Function itself.');
  }
  const stack = Stack.of(own);
  refuseAny(scope, [
    ...Object.entries({ entry, functionProps, timeout }).map(
      ([prop, value]) => value !== undefined && `${prop} has no effect beside function. Set it on that function.`,
    ),
    stack !== Stack.of(scope) && `function is in the stack ${stack.node.path}. Create the consumer there too.`,
  ]);
  const resource = resourceOf(own);
  return {
    timeout: Duration.seconds(resource.timeout ?? LAMBDA_DEFAULT_TIMEOUT_SECONDS),
    reservedConcurrency: resource.reservedConcurrentExecutions,
    environment: stack.resolve(resource.environment)?.variables ?? {},
  };
}

export function provideFunction(scope: Construct, props: FunctionChoice, timeout: Duration): LambdaFunction {
  const { function: own, entry, functionProps } = props;
  return own ?? new BundledFunction(scope, 'Function', { ...functionProps, entry: entry as string, timeout });
}

export function addMapping(
  scope: Construct,
  target: LambdaFunction,
  queue: IQueue,
  limits: Limits,
): EventSourceMapping {
  const isAdopted = target.node.scope !== scope;
  // Lambda refuses a second mapping of one queue to one function. Under the id that CDK's SqsEventSource uses, the
  // mapping that is deployed already is updated in place.
  const id = isAdopted ? `SqsEventSource:${Names.nodeUniqueId(queue.node)}` : 'Mapping';
  if (target.node.tryFindChild(id)) refuse(scope, secondMapping(target));
  const mapping = target.addEventSourceMapping(id, {
    eventSourceArn: queue.queueArn,
    reportBatchItemFailures: true,
    batchSize: limits.batchSize,
    maxBatchingWindow: limits.windowSeconds > 0 ? Duration.seconds(limits.windowSeconds) : undefined,
    maxConcurrency: limits.maxConcurrency,
  });
  const resource = mapping.node.defaultChild as CfnEventSourceMapping;
  // CDK's own prop holds the pollers to Kafka's limits, which are lower than those for SQS.
  resource.provisionedPollerConfig = limits.pollers;

  // Streams have a starting position, and queues have none.
  const isOtherQueue = (other: Construct): boolean =>
    CfnEventSourceMapping.isCfnEventSourceMapping(other) && other !== resource && !other.startingPosition;
  const stack = Stack.of(target);
  const sourceOf = (other: Construct): string =>
    JSON.stringify(stack.resolve((other as CfnEventSourceMapping).eventSourceArn));
  // An alias's mapping lies outside the function, and is known by its queue.
  const isRival = (other: Construct): boolean =>
    isOtherQueue(other) && (other.node.scopes.includes(target) || sourceOf(other) === sourceOf(resource));
  const validate = (): string[] => (stack.node.findAll().some(isRival) ? [secondMapping(target)] : []);
  if (isAdopted) scope.node.addValidation({ validate });
  return mapping;
}

function secondMapping({ node }: LambdaFunction): string {
  return (
    `${node.path} has an SQS event source of its own, which may delete failed messages. ` +
    'Remove it, and give each queue a consumer and a function.'
  );
}

/** Reading a function's `logGroup` may add a custom resource that removes the group's expiry. */
export function logGroupNameOf(target: LambdaFunction): string {
  const logging = resourceOf(target).loggingConfig as CfnFunction.LoggingConfigProperty | undefined;
  return logging?.logGroup ?? `/aws/lambda/${target.functionName}`;
}

function resourceOf({ node }: LambdaFunction): CfnFunction {
  return node.defaultChild as CfnFunction;
}
