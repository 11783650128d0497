import type { SQSClient } from '@aws-sdk/client-sqs';
import type { Store } from '../../store/store.js';

/** Says where AWS is and who we are, in a form that every SDK client takes. */
export interface ClientConfig {
  readonly region?: string;
  readonly profile?: string;
  readonly endpoint?: string;
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string };
}

/** A consumer as its stack output describes it. A DLQ that was named by hand comes with less. */
export interface Consumer {
  readonly name: string;
  readonly deadLetterQueueUrl: string;
  readonly queueUrl?: string;
  readonly tableName?: string;
  readonly retentionSeconds?: number;
}

/** A DLQ with what the operator or the stack vouches for. Nothing here comes from a message. */
export interface Target {
  readonly sqs: SQSClient;
  readonly consumer: Consumer;
  readonly store?: Store;
  /** Read the queue even if its own redrive policy counts the receives. */
  readonly ignoreRedrivePolicy?: boolean;
}

/** The SDK has no timeouts of its own, and would send a signed request to whatever host a queue URL names. */
export function sdkConfig(config: ClientConfig): ClientConfig & { useQueueUrlAsEndpoint: false } {
  const requestHandler = { connectionTimeout: 5000, requestTimeout: 30_000, throwOnRequestTimeout: true };
  const tuning = { requestHandler, cacheMiddleware: true };
  return { ...config, ...tuning, useQueueUrlAsEndpoint: false };
}
