import { expect, onTestFinished, test, vi } from 'vitest';
import { sqsOnce } from '../../scripts/bench/consumer/ours.js';
import { startStub } from '../../scripts/bench/consumer/stub.js';
import { measure, WORKLOADS } from '../../scripts/bench/consumer/workloads.js';

test.each(WORKLOADS)('$name costs no more than the benchmark says, and nothing fails', async (workload) => {
  // How often invocations collide grows with the time that an item is held, which a busy machine stretches.
  const stub = await startStub(workload.invocations ? 1 : 2);
  onTestFinished(() => stub.stop());
  vi.stubEnv('AWS_ENDPOINT_URL', stub.endpoint);
  vi.stubEnv('ONCE_METRICS', 'false');

  const measured = await measure(sqsOnce(workload), workload, 0);
  expect(measured.requests).toBeGreaterThan(0);
  // A stub that counted no units would keep every bound below.
  expect(workload.known ? measured.readUnits : measured.writeUnits).toBeGreaterThan(0);
  for (const [count, limit] of Object.entries({ ...workload.most, failed: 0 })) {
    expect(measured[count], count).toBeLessThanOrEqual(limit);
  }
});
