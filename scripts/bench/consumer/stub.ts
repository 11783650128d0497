import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Wire } from '../../../lib/tools/local/types.js';
import { type Balances, StubDynamodb } from './stub-dynamodb.js';

/** What has happened since the last tally, and the balances as they are now. */
export type Tally = StubDynamodb['counts'] & ReturnType<typeof noTraffic> & { readonly balances: Balances };

export interface Stub {
  readonly endpoint: string;
  /** What S3 holds, by key, in whichever bucket is asked for. */
  readonly objects: Map<string, Buffer>;
  stop(): void;
}

const noTraffic = (): Record<'requests' | 'requestBytes' | 'sent', number> => ({
  requests: 0,
  requestBytes: 0,
  sent: 0,
});

/**
 * Stands in for DynamoDB, SQS and S3. Each reply of the first two takes `latencyMs`. `POST /tally` gives a `Tally`, and
 * `POST /clear` starts afresh from the balances in its body.
 */
export async function startStub(latencyMs: number): Promise<Stub> {
  const objects = new Map<string, Buffer>();
  let dynamodb = new StubDynamodb();
  let traffic = noTraffic();

  function accept({ Id, MessageBody }: Wire): object {
    traffic.sent++;
    return { Id, MessageId: crypto.randomUUID(), MD5OfMessageBody: hash('md5', MessageBody) };
  }

  const sqs = {
    SendMessage: accept,
    SendMessageBatch: ({ Entries }: Wire) => ({ Successful: Entries.map(accept) }),
    ChangeMessageVisibilityBatch: ({ Entries }: Wire) => ({ Successful: Entries.map(({ Id }: Wire) => ({ Id })) }),
    GetQueueAttributes: () => ({}),
  };

  function control(path: string | undefined, opening: Balances): Tally {
    const tally = { ...dynamodb.counts, ...traffic, balances: dynamodb.balances };
    if (path === '/clear') dynamodb = new StubDynamodb(opening);
    else dynamodb.counts = new StubDynamodb().counts;
    traffic = noTraffic();
    return tally;
  }

  async function answer(target: string, body: string): Promise<object> {
    // Started first, so that the stub's own work is part of it.
    const latency = new Promise((resolve) => setTimeout(resolve, latencyMs));
    traffic.requests++;
    traffic.requestBytes += body.length;
    const [prefix, operation = ''] = target.split('.');
    const service: Wire = prefix === 'AmazonSQS' ? sqs : dynamodb;
    if (!service[operation]) throw new Error(`The stub does not know ${operation}`);
    const output = await service[operation](JSON.parse(body), latency);
    await latency;
    return output;
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    if (request.method !== 'POST') {
      const object = objects.get(request.url?.split(/[/?]/)[2] ?? '');
      response.writeHead(object ? 200 : 404, { 'content-length': object?.length ?? 0, etag: '"1"' }).end(object);
      return;
    }
    const chunks: Buffer[] = [];
    request.on('data', (chunk: Buffer) => chunks.push(chunk));
    request.on('end', async () => {
      const [target, body] = [request.headers['x-amz-target']?.toString(), Buffer.concat(chunks).toString()];
      const output = target ? await answer(target, body) : control(request.url, JSON.parse(body));
      response.writeHead('__type' in output ? 400 : 200, { 'content-type': 'application/x-amz-json-1.0' });
      response.end(JSON.stringify(output));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    objects,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
