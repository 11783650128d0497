import { GetQueueAttributesCommand, type SQSClient } from '@aws-sdk/client-sqs';

/** When a queue takes a message out of our hands. What is not known is infinite. */
export interface QueueLimits {
  readonly maxReceiveCount: number;
  readonly retentionSeconds: number;
}

export const NO_LIMITS: QueueLimits = { maxReceiveCount: Infinity, retentionSeconds: Infinity };

const TRUSTED_MS = 300_000;

/** Remembers one queue's redrive policy and retention, which only a message that fails needs. */
export class QueueLimitsCache {
  #known = NO_LIMITS;
  #readAt = -Infinity;

  get known(): QueueLimits {
    return this.#known;
  }

  async refresh(sqs: SQSClient, QueueUrl: string): Promise<void> {
    if (Date.now() - this.#readAt < TRUSTED_MS) return;
    const { Attributes = {} } = await sqs.send(
      new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['RedrivePolicy', 'MessageRetentionPeriod'] }),
    );
    this.#known = {
      maxReceiveCount: Number(JSON.parse(Attributes.RedrivePolicy || '{}').maxReceiveCount) || Infinity,
      retentionSeconds: Number(Attributes.MessageRetentionPeriod) || Infinity,
    };
    this.#readAt = Date.now();
  }
}
