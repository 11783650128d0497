import { Agent, type ClientRequest } from 'node:http';
import { sandboxes } from './sandbox.js';

/** The parts of Node's HTTP client that every agent goes through, HTTPS and proxy agents too. */
interface Dispatching {
  addRequest(request: ClientRequest, ...options: unknown[]): void;
}
interface Failing {
  onSocket(socket: undefined, error: Error): void;
}

const SIGNER = /^(AWS4-\S+ Credential=)[^/]*/;
const SESSION_TOKEN = 'x-amz-security-token';

export const DEAD = 'This invocation has crashed, timed out or outlived its harness, and reaches nothing.';

let route: { readonly url: URL; readonly agent: Agent } | undefined;
let hooked = false;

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

/** The local services check no signature, so the key is free to say who is calling. */
function localSignature(authorization: unknown): string | undefined {
  if (typeof authorization !== 'string' || !SIGNER.test(authorization)) return undefined;
  return authorization.replace(SIGNER, `$1${sandboxes.getStore()?.accessKeyId ?? 'local'}`);
}

function hookAgents(): void {
  const prototype = Agent.prototype as unknown as Dispatching;
  const { addRequest } = prototype;
  prototype.addRequest = function (request, ...options): void {
    const signature = localSignature(request.getHeader('authorization'));
    if (sandboxes.getStore()?.dead) {
      (request as unknown as Failing).onSocket(undefined, new Error(DEAD));
    } else if (route && signature) {
      const { url, agent } = route;
      if (!request.headersSent) {
        request.setHeader('authorization', signature).setHeader('host', url.host).removeHeader(SESSION_TOKEN);
      }
      // The SDK would take the handler's shifted clock for skew, and repeat requests to correct it.
      request.prependListener('response', ({ headers }) => delete headers.date);
      addRequest.call(agent, Object.assign(request, { agent }), { host: url.hostname, port: url.port });
    } else {
      addRequest.call(this, request, ...options);
    }
  };
}

function hookFetch(): void {
  const { fetch } = globalThis;
  globalThis.fetch = async (input, init): Promise<Response> => {
    if (sandboxes.getStore()?.dead) throw new Error(DEAD);
    const headers = new Headers(init?.headers ?? (input instanceof Request ? input.headers : undefined));
    const signature = localSignature(headers.get('authorization'));
    if (!route || !signature) return fetch(input, init);
    const request = new Request(input, init);
    headers.set('authorization', signature);
    headers.delete(SESSION_TOKEN);
    return fetch(route.url, { method: 'POST', headers, body: await request.arrayBuffer(), signal: request.signal });
  };
}
