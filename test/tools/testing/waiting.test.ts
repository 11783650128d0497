import { createProducer, RetryLater } from 'sqs-once';
import { describe, expect, onTestFinished, test } from 'vitest';
import { consumer, count, start } from './setup.js';

const HOUR = 3_600_000;

describe('drain', () => {
  test('takes messages through a day of outage, in full batches', async () => {
    const invocations = new Set();
    const handler = consumer(({ context }) => {
      invocations.add(context.awsRequestId);
      throw new Error('The bank is down.');
    });
    const app = await start({ consumers: { work: { handler } } });
    for (let id = 0; id < 10; id++) await app.send('work', { id });
    const began = app.aws.clock.now();
    const outcomes = await app.drain();

    expect(app.aws.clock.now() - began).toBeGreaterThanOrEqual(24 * HOUR);
    expect(app.deadLetters('work').map(({ failure }) => failure.reason)).toEqual(Array(10).fill('AttemptsExhausted'));
    expect(outcomes.length).toBeGreaterThan(700);
    expect(invocations.size).toBeLessThan(outcomes.length / 4);
  });

  test('does not take many retries for a loop, and follows maxWaitSeconds', async () => {
    const handler = consumer(() => Promise.reject(new RetryLater(10)));
    const app = await start({ consumers: { work: { handler, maxWaitSeconds: 7000 } } });
    await app.send('work', { id: 'a' });
    const outcomes = await app.drain();

    expect(outcomes.length).toBeGreaterThan(600);
    expect(outcomes.length).toBeLessThanOrEqual(701);
    expect(outcomes.at(-1).outcome).toBe('dead-lettered');
  });
});

describe('late staging', () => {
  const TOO_LATE = '"work" staged work too late';

  /** A handler that stages once more when the test lets it. */
  async function startLate() {
    let release;
    let staged;
    const stage = (tx) => {
      staged = new Promise((resolve) => (release = resolve)).then(() => count(tx, 'late'));
    };
    const app = await start({ consumers: { work: { handler: consumer((_message, tx) => stage(tx)) } } });
    await app.send('work', { id: 'a' });
    await app.drain();
    const stageNow = () => {
      release();
      return staged;
    };
    return { app, stageNow };
  }
  const forgetToAwait = (tx) => void new Promise(setImmediate).then(() => count(tx, 'late'));

  test('fails the drain in which it happens', async () => {
    const app = await start({ consumers: { work: { handler: consumer((_message, tx) => forgetToAwait(tx)) } } });
    await app.send('work', { id: 'a' });
    await expect(app.drain()).rejects.toThrow(TOO_LATE);
  });

  test("fails a producer's invoke, even if the producer swallows the error", async () => {
    const handler = () =>
      createProducer()
        .transaction('a', forgetToAwait)
        .catch(() => {});
    const app = await start({ producers: { work: { handler } } });
    await expect(app.invoke('work')).rejects.toThrow(TOO_LATE);
  });

  test.each(['drain', 'stop'])('after its invocation fails the next %s', async (next) => {
    const { app, stageNow } = await startLate();
    await stageNow();
    await expect(app[next]()).rejects.toThrow(TOO_LATE);
  });

  test('after the stop is an uncaught exception', async () => {
    const { app, stageNow } = await startLate();
    await app.stop();
    const uncaught = new Promise((resolve) => process.setUncaughtExceptionCaptureCallback(resolve));
    onTestFinished(() => process.setUncaughtExceptionCaptureCallback(null));
    await stageNow();
    expect((await uncaught).message).toContain(TOO_LATE);
  });
});
