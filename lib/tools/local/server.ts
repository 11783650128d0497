import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { environmentOf } from './environment.js';
import { isLocalRequest } from './loopback.js';
import { servicesAt } from './services.js';
import type { LocalAws } from './types.js';
import { answer, type Send } from './wire.js';

/** Above DynamoDB's largest request, of 16 MB, and the largest payload in S3, of 25 MB. */
const MAX_REQUEST_BYTES = 32 * 1024 * 1024;

/** Serves DynamoDB, SQS, SNS, EventBridge and S3 on one loopback port: `port`, or else a free one. */
export async function startLocalAws({ port = 0 }: { port?: number } = {}): Promise<LocalAws> {
  // Closing idle connections would race with clients that are about to reuse them.
  const server = createServer({ keepAliveTimeout: 0, noDelay: true });
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');

  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const services = servicesAt(endpoint);
  const stopServices = services.stop;
  server.on('request', (request, response) => serve(services.send, request, response).catch(() => response.destroy()));

  return Object.assign(services, {
    endpoint,
    env: environmentOf(services.clientConfig),
    async stop(): Promise<void> {
      await stopServices();
      await new Promise((resolve) => server.close(resolve).closeAllConnections());
    },
  });
}

async function serve(send: Send, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { method = 'GET', url = '/', headers } = request;
  const refuse = (status: number, message: string): void => {
    response.writeHead(status, { 'content-type': 'text/plain', connection: 'close' }).end(message);
  };
  if (!isLocalRequest(headers)) {
    return refuse(403, 'The local services answer AWS clients at 127.0.0.1 or localhost, and no web page.');
  }
  const length = headers['content-length'] ?? headers['x-amz-decoded-content-length'];
  if (length === undefined && headers['transfer-encoding']) return refuse(411, 'The request must state its length.');
  if (Number(length) > MAX_REQUEST_BYTES) return refuse(413, 'The request is over 32 MB.');

  const gone = new AbortController();
  response.on('close', () => response.writableEnded || gone.abort());
  const reply = await answer(send, { method, url, headers, body: await buffer(request) }, gone.signal);
  response.writeHead(reply.statusCode, { 'content-length': reply.body.length, ...reply.headers }).end(reply.body);
}
