import type { Attribute } from '../message/attributes.js';
import type { Pointer } from '../message/payloads.js';

/** Where `tx.publish` sends. `maxBytes` is the destination's own size limit, which then need not be looked up. */
export type Destination =
  | { readonly queueUrl: string; readonly maxBytes?: number }
  | { readonly topicArn: string; readonly maxBytes?: number }
  | { readonly eventBusName: string; readonly source: string; readonly detailType: string };

/** The S3 object that holds a large message's body. */
export interface StoredPayload extends Pointer {
  /** When it was last written, which is where the bucket's lifecycle counts from. */
  readonly storedAt: number;
}

/** Ready to send: the body is final and the destination resolved, so the sweeper needs no settings. */
export interface OutgoingMessage {
  readonly id: string;
  readonly destinationName: string;
  readonly destination: Destination;
  readonly body: string;
  readonly attributes: readonly Attribute[];
  readonly groupId?: string;
  readonly delaySeconds?: number;
  /** Set if `body` is a pointer to this object. */
  readonly payload?: StoredPayload;
}
