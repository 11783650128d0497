import { Agent, type ClientRequest, type IncomingMessage } from 'node:http';
import { type Sandbox, sandboxes } from './sandbox.js';

/** The parts of Node's HTTP client that every agent goes through, HTTPS and proxy agents too. */
interface Dispatching {
  addRequest(request: ClientRequest, ...options: unknown[]): void;
}
interface Failing {
  onSocket(socket: undefined, error: Error): void;
}

/** A handler's request to anything but AWS. */
export interface OutsideRequest {
  readonly method: string;
  readonly hostname: string;
  readonly path: string;
}

/** Is told before such a request leaves, and gives what to call when it has been answered. Either may kill the invocation. */
export type OutsideWatcher = (sandbox: Sandbox, request: OutsideRequest) => () => void;

const BUCKET_HOST = /^(.+)\.(s3[.-]|localhost\b)/;
const SIGNER = /^(AWS4-\S+ Credential=)[^/]*/;
const SESSION_TOKEN = 'x-amz-security-token';

export const DEAD = 'This invocation has crashed, timed out or outlived its harness, and reaches nothing.';

let route: { readonly url: URL; readonly agent: Agent } | undefined;
let hooked = false;
let outsideWatcher: OutsideWatcher | undefined;

/**
 * Sends every request that is signed for AWS to `endpoint`, until the returned function is called. The environment
 * alone cannot: a client may name its own endpoint, follow a queue's URL, or remember what it resolved earlier.
 */
export function divertAwsRequests(endpoint: string): () => void {
  if (route) {
    throw new Error(
      'Another harness is running in this process, and the two would share one environment. Await its stop(), and do not run such tests concurrently.',
    );
  }
  // The hooks stay, since work that a handler left running must not reach AWS after the stop. They pass all else on.
  if (!hooked) {
    hookAgents();
    hookFetch();
    hooked = true;
  }
  const agent = new Agent({ keepAlive: true, noDelay: true });
  route = { url: new URL(endpoint), agent };
  return () => {
    route = undefined;
    agent.destroy();
  };
}

/** Until the returned function is called. It needs a running harness. */
export function watchOutsideRequests(watcher: OutsideWatcher): () => void {
  outsideWatcher = watcher;
  return () => {
    outsideWatcher = undefined;
  };
}

/** The local services check no signature, so the key is free to say who is calling. */
function localSignature(authorization: unknown): string | undefined {
  if (typeof authorization !== 'string' || !SIGNER.test(authorization)) return undefined;
  return authorization.replace(SIGNER, `$1${sandboxes.getStore()?.accessKeyId ?? 'local'}`);
}

/** S3's clients name the bucket in the host, where the local services would not see it. */
function localPath(host: string, path: string): string {
  const [, bucket] = BUCKET_HOST.exec(host) ?? [];
  return bucket ? `/${bucket}${path}` : path;
}

function hookAgents(): void {
  const prototype = Agent.prototype as unknown as Dispatching;
  const { addRequest } = prototype;
  prototype.addRequest = function (request, ...options): void {
    const signature = localSignature(request.getHeader('authorization'));
    const sandbox = sandboxes.getStore();
    if (sandbox && !sandbox.dead && !signature) watchRequest(sandbox, request);
    if (sandbox?.dead) {
      (request as unknown as Failing).onSocket(undefined, new Error(DEAD));
    } else if (route && signature) {
      const { url, agent } = route;
      // Node has already queued the head of a request that expects "100 Continue", as a large upload to S3 does.
      const queued = request.headersSent;
      if (queued) Object.assign(request, { _header: null, _headerSent: false, outputData: [], outputSize: 0 });
      request.path = localPath(String(request.getHeader('host')), request.path);
      request.setHeader('authorization', signature).setHeader('host', url.host).removeHeader(SESSION_TOKEN);
      if (queued) request.flushHeaders();
      // The SDK would take the handler's shifted clock for skew, and repeat requests to correct it.
      request.prependListener('response', ({ headers }) => delete headers.date);
      addRequest.call(agent, Object.assign(request, { agent }), { host: url.hostname, port: url.port });
    } else {
      addRequest.call(this, request, ...options);
    }
  };
}

function watchRequest(sandbox: Sandbox, request: ClientRequest): void {
  const answered = outsideWatcher?.(sandbox, { method: request.method, hostname: request.host, path: request.path });
  if (!answered) return;
  // A listener could not keep the answer from the handler's own listeners.
  const emit = request.emit.bind(request) as (event: string, ...values: unknown[]) => boolean;
  request.emit = (event: string, ...values: unknown[]): boolean => {
    if (event === 'response') answered();
    if (event !== 'response' || !sandbox.dead) return emit(event, ...values);
    (values[0] as IncomingMessage).destroy();
    return emit('error', new Error(DEAD));
  };
}

async function watchFetch(sandbox: Sandbox, request: OutsideRequest, send: () => Promise<Response>): Promise<Response> {
  const answered = outsideWatcher?.(sandbox, request);
  if (sandbox.dead) throw new Error(DEAD);
  const response = await send().finally(answered);
  if (!sandbox.dead) return response;
  await response.body?.cancel();
  throw new Error(DEAD);
}

function hookFetch(): void {
  const { fetch } = globalThis;
  globalThis.fetch = async (input, init): Promise<Response> => {
    const sandbox = sandboxes.getStore();
    if (sandbox?.dead) throw new Error(DEAD);
    const headers = new Headers(init?.headers ?? (input instanceof Request ? input.headers : undefined));
    const signature = localSignature(headers.get('authorization'));
    if (sandbox && outsideWatcher && !signature) {
      const given = input instanceof Request ? input : { url: input, method: 'GET' };
      const { hostname, pathname: path } = new URL(given.url);
      return watchFetch(sandbox, { method: init?.method ?? given.method, hostname, path }, () => fetch(input, init));
    }
    if (!route || !signature) return fetch(input, init);
    const request = new Request(input, init);
    headers.set('authorization', signature);
    headers.delete(SESSION_TOKEN);
    const { host, pathname, search } = new URL(request.url);
    const url = route.url.origin + localPath(host, pathname + search);
    const body = request.body && (await request.arrayBuffer());
    return fetch(url, { method: request.method, headers, body, signal: request.signal });
  };
}
