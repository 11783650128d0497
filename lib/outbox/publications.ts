import type { OutgoingMessage } from '../store/items.js';
import { outgoingId } from '../store/keys.js';
import { fitMessages } from './fit.js';
import { buildOutgoing, type PublishOptions } from './outgoing.js';
import type { StoreSettings } from './settings.js';

/** What one transaction publishes. */
export class Publications {
  readonly #messages: OutgoingMessage[] = [];

  constructor(
    private readonly settings: StoreSettings,
    private readonly pk: string,
  ) {}

  add(destination: string, body: unknown, options: PublishOptions): void {
    const id = outgoingId(this.settings.store.tableName, this.pk, this.#messages.length);
    this.#messages.push(buildOutgoing(this.settings, id, destination, body, options));
  }

  /** Resolves to the outbox that may be committed, in an item that holds `reservedBytes` of something else. */
  finish(reservedBytes = 0): Promise<readonly OutgoingMessage[]> {
    return this.#messages.length === 0
      ? Promise.resolve([])
      : fitMessages(this.settings, this.#messages, { reservedBytes });
  }
}
