import type { Context, SQSBatchResponse } from 'aws-lambda';
import { errorText } from '../support/errors.js';
import { invalidSetting } from '../support/settings.js';
import { withDeadlines } from '../support/time.js';
import { runBatch } from './batch.js';
import type { Decoding } from './decode.js';
import type { MessageHandler } from './delivery.js';
import type { ConsumerSettings } from './settings.js';
import type { Source } from './source.js';

/** The invocation rides on the event, the one thing that Middy hands from a middleware to the handler. */
export const INVOCATION = Symbol('sqs-once invocation');

// Lambda's longest, for a caller whose context has no clock.
const DEFAULT_REMAINING_MS = 900_000;

/** Joins the two halves for one event: `transactionalSqs` makes it and `eachMessage` runs it. */
export class Invocation {
  #running: Promise<SQSBatchResponse> | undefined;
  #failedIds: readonly string[] | undefined;

  constructor(
    private readonly settings: ConsumerSettings,
    private readonly source: Source,
  ) {}

  get started(): boolean {
    return this.#running !== undefined;
  }

  /** A new copy each time. There is none until every record has its outcome, or if the batch must throw. */
  get response(): SQSBatchResponse | undefined {
    return this.#failedIds && { batchItemFailures: this.#failedIds.map((itemIdentifier) => ({ itemIdentifier })) };
  }

  /** `signal` is Middy's own early timeout, which a user may have set ahead of ours. */
  run(decoding: Decoding, handler: MessageHandler, context: Context, signal?: AbortSignal): Promise<SQSBatchResponse> {
    if (this.#running)
      throw invalidSetting('eachMessage() ran twice for one event. Use one, and branch inside its handler.');
    const { settings, source } = this;
    const clock = { getRemainingTimeInMillis: () => context.getRemainingTimeInMillis?.() ?? DEFAULT_REMAINING_MS };
    this.#running = withDeadlines(clock, async (deadlines) => {
      signal?.addEventListener('abort', () => deadlines.stop.end());
      const retries = await runBatch({ settings, source, context, decoding, handler }, deadlines);
      if (retries.length > 0 && !settings.partialResponses) {
        const first = retries.find(({ error }) => error)?.error;
        throw new Error(
          `${retries.length} of ${source.records.length} messages will be retried; the rest are settled. If the mapping has ReportBatchItemFailures, set \`partialResponses\` to report them without this error. The first: ${first && errorText(first)}`,
        );
      }
      this.#failedIds = retries.map(({ record }) => record.messageId);
      return this.response as SQSBatchResponse;
    });
    return this.#running;
  }

  /** Resolves once there is a response to vouch for. */
  async finish(): Promise<void> {
    if (!this.#running) {
      throw invalidSetting(
        'transactionalSqs() needs eachMessage(), which did not run. Use .handler(eachMessage({ key }, handler)).',
      );
    }
    await this.#running;
  }
}
