import type { LookupFunction } from 'node:net';
import { devNull } from 'node:os';
import { REGION } from '../../local/identity.js';

const AWS_HOST = /(^|\.)(amazonaws\.(com|com\.cn|eu)|aws)\.?$/i;

/** The variables that could override ours with other credentials or another endpoint. */
const AWS_VARIABLE =
  /^AWS_(ACCESS_KEY|SECRET_|SESSION_|SECURITY_|BEARER_|CREDENTIAL|(DEFAULT_)?PROFILE|ROLE_|WEB_|CONTAINER_|EC2_|ENDPOINT_|IGNORE_|USE_)/i;

export function withoutAws(environment: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(environment).filter(([name]) => !AWS_VARIABLE.test(name)));
}

export function localEnvironment(services: Readonly<Record<string, string>>): Record<string, string> {
  return {
    ...services,
    AWS_DEFAULT_REGION: REGION,
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  };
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
