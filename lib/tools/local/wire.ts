import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { ConnectionCut, ServiceError } from './errors.js';
import { parseQuery, toXml } from './query-protocol.js';
import type { ServiceRequest, Wire } from './types.js';

/** Runs a request through the interceptors. */
export type Send = (request: ServiceRequest, signal?: AbortSignal) => Promise<Wire>;

interface HttpRequest {
  headers: IncomingHttpHeaders;
  body: string;
}

interface HttpReply {
  statusCode: number;
  headers: Record<string, string>;
  body: Buffer;
}

/** Answers one HTTP request in the protocol that it came in. Rejects only with `ConnectionCut`. */
export async function answer(send: Send, http: HttpRequest, signal?: AbortSignal): Promise<HttpReply> {
  const isJson = http.headers['x-amz-target'] !== undefined;
  const reply = (statusCode: number, body: string): HttpReply => ({
    statusCode,
    headers: { 'content-type': isJson ? 'application/x-amz-json-1.0' : 'text/xml', 'x-amzn-requestid': randomUUID() },
    body: Buffer.from(body),
  });

  try {
    const request = parseRequest(http);
    const output = (await send(request, signal)) ?? {};
    const { operation } = request;
    if (isJson) return reply(200, JSON.stringify(output));
    return reply(200, toXml({ [`${operation}Response`]: { [`${operation}Result`]: output } }));
  } catch (error) {
    if (error instanceof ConnectionCut) throw error;
    const { name, message, status, fields } =
      error instanceof ServiceError ? error : new ServiceError('InternalFailure', String(error), { status: 500 });
    if (isJson) return reply(status, JSON.stringify({ __type: name, message, ...fields }));
    const details = { Type: status < 500 ? 'Sender' : 'Receiver', Code: name, Message: message, ...fields };
    return reply(status, toXml({ ErrorResponse: { Error: details } }));
  }
}

function parseRequest({ headers, body }: HttpRequest): ServiceRequest {
  // The signature is not checked; its scope tells who is calling, and which service.
  const [, accessKeyId, service] = /Credential=([^/]*)\/\d+\/[^/]+\/([^/]+)\//.exec(headers.authorization ?? '') ?? [];
  if (accessKeyId === undefined || service === undefined) {
    throw new ServiceError('MissingAuthenticationToken', 'Sign the request; any keys will do.', { status: 403 });
  }
  const target = headers['x-amz-target'];
  if (target === undefined) {
    if (service === 'sqs') throw new ServiceError('InvalidAction', 'Local SQS speaks JSON only. Use a newer client.');
    const { Action = '', Version: _version, ...input } = parseQuery(body);
    return { service, operation: Action, input, accessKeyId };
  }
  return { service, operation: String(target).replace(/^.*\./, ''), input: parseJson(body), accessKeyId };
}

function parseJson(body: string): Wire {
  try {
    return { ...JSON.parse(body) };
  } catch (error) {
    throw new ServiceError('SerializationException', `The request body is not JSON: ${error}`);
  }
}

/** Stands in for the SDK's HTTP handler. As with a socket, a request that was aborted still takes effect. */
export function inProcessRequestHandler(send: Send): object {
  return {
    handle(
      request: { headers: IncomingHttpHeaders; body: string | Uint8Array },
      { abortSignal }: { abortSignal?: AbortSignal } = {},
    ): Promise<{ response: HttpReply }> {
      return new Promise((resolve, reject) => {
        const abort = (): void => reject(Object.assign(new Error('Request aborted'), { name: 'AbortError' }));
        if (abortSignal?.aborted) return abort();
        abortSignal?.addEventListener('abort', abort);
        const body = typeof request.body === 'string' ? request.body : new TextDecoder().decode(request.body);
        answer(send, { headers: request.headers, body }, abortSignal)
          .then((response) => resolve({ response }), reject)
          .finally(() => abortSignal?.removeEventListener('abort', abort));
      });
    },
  };
}
