/** Looks up what a test names, and lists the choices if it is not there. */
export function named<Value>(all: ReadonlyMap<string, Value>, what: string, name: string): Value {
  const found = all.get(name);
  if (found !== undefined) return found;
  throw new Error(`The harness has no ${what} "${name}". It has: ${[...all.keys()].join(', ') || 'none'}.`);
}
