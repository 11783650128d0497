import { startLocalAws } from 'sqs-once/testing';
import { onTestFinished, test } from 'vitest';
import { followLargePayload } from './large-payload.js';

test('a 3 MB message is dead-lettered, redriven and applied once', async () => {
  const aws = await startLocalAws();
  onTestFinished(aws.stop);
  await followLargePayload(aws);
});
