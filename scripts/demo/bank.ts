import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { Answer, Transfer } from '../../handlers/shop/bank.js';

/** It declines any transfer above this. */
export const LIMIT_CENTS = 2000;

/** A bank on loopback. It has no idempotency keys, only a lookup by reference. */
export class Bank {
  isDown = false;
  /** Called when a transfer has been booked, before its sender hears of it. */
  onTransfer: (() => void) | undefined;
  #transfers: (Transfer & Answer)[] = [];
  readonly #server = createServer((request, response) => {
    this.#answer(request, response).catch(() => response.writeHead(400).end());
  });

  static async open(): Promise<Bank> {
    const bank = new Bank();
    await once(bank.#server.listen(0, '127.0.0.1'), 'listening');
    return bank;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** The transfers that moved money. */
  read(): Transfer[] {
    return this.#transfers.filter(({ status }) => status === 'paid');
  }

  reset(): void {
    this.#transfers = [];
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (this.isDown) {
      response.writeHead(503).end();
    } else if (request.method === 'POST') {
      const transfer = (await json(request)) as Transfer;
      const status = transfer.cents > LIMIT_CENTS ? 'declined' : 'paid';
      this.#transfers.push({ ...transfer, status });
      this.onTransfer?.();
      response.end(JSON.stringify({ status }));
    } else {
      const wanted = new URL(request.url ?? '', this.url).searchParams.get('reference');
      response.end(JSON.stringify(this.#transfers.filter(({ reference }) => reference === wanted)));
    }
  }
}
