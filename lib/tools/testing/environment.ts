import { VARIABLE_PREFIX, VARIABLES } from '../../support/variables.js';
import { AWS_VARIABLE } from '../local/environment.js';
import type { LocalAws } from '../local/index.js';

export type Variables = Readonly<Record<string, string | undefined>>;

/** Sets the variables, or removes those that are undefined. Returns the function that puts them back. */
export function setVariables(variables: Variables): () => void {
  const before = Object.fromEntries(Object.keys(variables).map((name) => [name, process.env[name]]));
  for (const [name, value] of Object.entries(variables)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  return () => void setVariables(before);
}

/** Hides the developer's own profile, keys, role, endpoints and deployed settings behind local ones. */
export function localVariables(aws: LocalAws): Variables {
  const inherited = Object.keys(process.env).filter(
    (name) => AWS_VARIABLE.test(name) || name.toUpperCase().startsWith(VARIABLE_PREFIX),
  );
  return {
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    ...aws.env,
    [VARIABLES.metrics]: 'false',
    [VARIABLES.partialResponses]: 'true',
  };
}
