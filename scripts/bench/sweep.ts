import { strict as assert } from 'node:assert';
import { startLocalAws } from 'sqs-once/testing';
import { buildOutgoing } from '../../lib/outbox/outgoing.js';
import { committedRecord, encode } from '../../lib/store/items.js';
import { outgoingId, recordKey } from '../../lib/store/keys.js';
import { createResources } from '../../test/support/resources.js';
import { SMALL_HEAP, worker } from './worker.js';

const TIMEOUT_MS = 10_000;
const startSweeper = worker('sweep-worker.ts');

for (const backlog of [2000, 20_000]) {
  const aws = await startLocalAws();
  const queueUrl = await (await createResources(aws.clientConfig)).createQueue('out');
  for (let id = 0; id < backlog; id++) {
    const pk = recordKey('producer', 'bench', String(id));
    const message = buildOutgoing({ out: { queueUrl } }, outgoingId(pk, 0), 'out', { id, text: 'x'.repeat(1000) }, {});
    const record = { ...committedRecord({ pk, retentionSeconds: 60 }, [message]), dueAt: id };
    await aws.call('dynamodb', 'PutItem', { TableName: 'store', Item: encode(record) });
  }
  let keysRead = 0;
  aws.intercept((request, next) => {
    keysRead += request.input.RequestItems?.store.Keys.length ?? 0;
    return next();
  });

  const sweeper = await startSweeper(aws.endpoint, SMALL_HEAP);
  const { runs, peakMb } = await sweeper.call(TIMEOUT_MS);
  await sweeper.stop();
  const longest = Math.max(...runs.map(({ ms }) => ms));
  const arrived = aws.peek(queueUrl).map(({ Body }) => Body);
  console.log(
    `${backlog} unsent: ${runs.length - 1} runs, the longest ${longest} ms of ${TIMEOUT_MS}; ${keysRead} records read; ${peakMb} MB at the peak`,
  );
  assert.deepEqual([arrived.length, new Set(arrived).size, longest < TIMEOUT_MS], [backlog, backlog, true]);
  await aws.stop();
}
