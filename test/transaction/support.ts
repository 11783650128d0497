export const TableName = 'accounts';
export const at = (id) => ({ TableName, Key: { id } });
export const numbered = (count, more = (_id) => ({})) =>
  Array.from({ length: count }, (_, id) => ({ id, ...more(id) }));

export async function increment(tx, id = 'a', amount = 1) {
  const account = await tx.get(at(id));
  tx.put({ TableName, Item: { ...account, id, balance: (account?.balance ?? 0) + amount } });
}

/** Sends the bodies and handles them as one batch. `runs` has the key of each run of the handler. */
export async function handleBatch(world, bodies, handler, options = {}) {
  const runs = [];
  await world.sendAll(bodies);
  world.requests.length = 0;
  const lambda = world.lambda((message, tx) => {
    runs.push(message.key);
    return handler(message, tx);
  }, options);
  return { runs, ...(await world.poll(lambda)) };
}
