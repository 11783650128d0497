import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { invalidSetting } from '../support/settings.js';
import { INVOCATION, Invocation } from './invocation.js';
import { resolveSettings, type TransactionalSqsOptions } from './settings.js';
import { sourceOf } from './source.js';

/** What we use of Middy's request, spelt out so that the types of Middy 6 and 7 both fit. */
interface MiddyRequest {
  event: SQSEvent;
  context: Context;
  response?: SQSBatchResponse | null;
  error?: unknown;
}

type Hook = (request: MiddyRequest) => Promise<void>;

/** The Middy middleware that owns the batch. Make it the last `.use`, and the handler an `eachMessage`. */
export function transactionalSqs(options: TransactionalSqsOptions = {}): { before: Hook; after: Hook; onError: Hook } {
  const invocations = new WeakMap<MiddyRequest, Invocation>();
  return {
    async before(request) {
      const settings = resolveSettings(options);
      const invocation = new Invocation(settings, sourceOf(request.event, settings.deadLetterQueueUrl));
      invocations.set(request, invocation);
      request.event = Object.assign({}, request.event, { [INVOCATION]: invocation });
      pinResponse(request, invocation);
    },
    async after(request) {
      await invocations.get(request)?.finish();
    },
    // Thrown, an error passes the other middleware, one of which might swallow it.
    async onError(request) {
      const invocation = invocations.get(request);
      if (!invocation?.started) throw request.error;
      await invocation.finish();
    },
  };
}

/** Lambda deletes the whole batch for almost any response but ours, so no other middleware may replace it. */
function pinResponse(request: MiddyRequest, invocation: Invocation): void {
  Object.defineProperty(request, 'response', {
    enumerable: true,
    get: () => invocation.response,
    set: () => {
      // With an early response Middy skips our hooks and returns whatever it finds here.
      if ('earlyResponse' in request && !request.error && !invocation.response) {
        delete request.earlyResponse;
        throw invalidSetting(
          'Another middleware answered before the messages were settled. Make transactionalSqs() the last .use().',
        );
      }
    },
  });
}
