import type { LookupFunction } from 'node:net';
import { AWS_VARIABLE } from '../local/environment.js';

const AWS_HOST = /(^|\.)(amazonaws\.(com|com\.cn|eu)|aws)\.?$/i;

export function withoutAws(environment: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(environment).filter(([name]) => !AWS_VARIABLE.test(name)));
}

/** `AWS_ENDPOINT_URL` does not stop a client that has an endpoint of its own, or follows a queue URL. */
export function refusingAws(lookup: LookupFunction): LookupFunction {
  const guarded: LookupFunction = (host, ...rest) => {
    if (!AWS_HOST.test(host)) return lookup(host, ...rest);
    const callback = rest.at(-1) as (error: Error) => void;
    process.nextTick(callback, new Error(`sqs-once dev keeps functions away from AWS, and refused ${host}.`));
  };
  // util.promisify reads a symbol of the original.
  return Object.defineProperties(guarded, Object.getOwnPropertyDescriptors(lookup));
}
