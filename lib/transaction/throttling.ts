import { TransactWriteItemsCommand } from '@aws-sdk/client-dynamodb';
import { OnceError } from '../support/errors.js';

const THROTTLING_ERRORS = ['ThrottlingException', 'ProvisionedThroughputExceededException', 'RequestLimitExceeded'];

/** A throttle under a name that the SDK does not retry. */
export class Throttled extends OnceError {
  constructor(name: string) {
    super('Contended', `The commit kept meeting ${name}.`);
  }
}

function hideThrottles<Args, Output>(next: (args: Args) => Promise<Output>): (args: Args) => Promise<Output> {
  return (args) =>
    next(args).catch((error) => {
      const isThrottle = THROTTLING_ERRORS.includes(error?.name) || error?.$metadata?.httpStatusCode === 429;
      throw isThrottle ? new Throttled(error.name) : error;
    });
}

const INSIDE_THE_RETRY_LOOP = { step: 'finalizeRequest', priority: 'low', name: 'hideThrottles' } as const;

/**
 * The SDK retries a throttle that comes as an exception, but not one that comes as a cancellation reason. This command
 * leaves both to the committer, which counts them. It is a class because a client caches middleware by class.
 */
export class CommitCommand extends TransactWriteItemsCommand {
  override resolveMiddleware(
    ...args: Parameters<TransactWriteItemsCommand['resolveMiddleware']>
  ): ReturnType<TransactWriteItemsCommand['resolveMiddleware']> {
    this.middlewareStack.add(hideThrottles, INSIDE_THE_RETRY_LOOP);
    return super.resolveMiddleware(...args);
  }
}
