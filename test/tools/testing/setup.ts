import { once } from 'node:events';
import { createServer } from 'node:http';
import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';
import { startHarness } from 'sqs-once/testing';
import { onTestFinished } from 'vitest';

export const tables = { ITEMS: { id: 'S' } } as const;

export const consumer = (handle, key = ({ body }) => body.id) =>
  middy().use(transactionalSqs()).handler(eachMessage({ key }, handle));

export const count = (tx, id) => tx.add({ TableName: process.env.ITEMS, Key: { id }, Add: { n: 1 } });

export async function start(options) {
  const app = await startHarness({ tables, ...options });
  onTestFinished(app.stop);
  return app;
}

/** A loopback server that stands for anything beyond the harness. */
export async function startOutsider() {
  const outsider = { connections: 0, paths: [], host: '' };
  const server = createServer((request, response) => {
    outsider.paths.push(request.url);
    response.end('{}');
  });
  server.on('connection', () => outsider.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  outsider.host = `127.0.0.1:${server.address().port}`;
  return outsider;
}
