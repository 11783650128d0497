import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { invalidSetting, oneOf } from '../support/settings.js';
import type { MessageHandler } from './message.js';
import { INVOCATION, type Invocation } from './middleware.js';
import type { MessageOptions } from './read.js';

type BatchHandler<C> = (event: SQSEvent, context: C, middy?: { signal?: AbortSignal }) => Promise<SQSBatchResponse>;

/**
 * Makes the Lambda handler that calls `handler` for each message and commits what it stages on `tx`.
 * Name the context's type, as in `eachMessage<Body, MyContext>`, to see what other middleware put on it.
 */
export function eachMessage<Body = string, C extends Context = Context>(
  options: MessageOptions<Body, C> & { readonly format: 'text' },
  handler: MessageHandler<Body, C>,
): BatchHandler<C>;
export function eachMessage<Body = unknown, C extends Context = Context>(
  options: MessageOptions<Body, C>,
  handler: MessageHandler<Body, C>,
): BatchHandler<C>;
export function eachMessage(options: MessageOptions, handler: MessageHandler): BatchHandler<Context> {
  if (typeof options?.key !== 'function') {
    throw invalidSetting(
      'eachMessage needs `key`, such as ({ body }) => body.id, or transportId for messages with no id.',
    );
  }
  if (typeof handler !== 'function')
    throw invalidSetting('eachMessage needs a handler: eachMessage({ key }, (message, tx) => …).');
  if (options.schema && typeof options.schema['~standard']?.validate !== 'function') {
    throw invalidSetting('`schema` must be a Standard Schema, such as one from Zod 3.24+, Valibot 1 or ArkType 2.');
  }
  oneOf(options.format, 'format', ['json', 'text']);
  oneOf(options.envelope, 'envelope', ['sns', 'eventbridge', 's3']);

  const route = { ...options, handler };
  const router = { ...options, routeOf: () => route };
  return async (event, context, middy) => {
    const invocation: Invocation | undefined = Object(event)[INVOCATION];
    if (invocation) return invocation.run(router, context, middy?.signal);
    throw invalidSetting(
      'eachMessage() needs its middleware. Use middy().use(transactionalSqs()).handler(eachMessage(…)).',
    );
  };
}
