import { PermanentError, RetryLater } from 'sqs-once';
import type { Process } from './process.js';
import type { Part } from './scenario.js';
import { sleep } from './virtual-time.js';
import type { World } from './world.js';

export class DependencyError extends Error {}

// The promise holds for a bank that is done with a request within 5 seconds of the invocation's timeout.
const LONGEST_WORK_MS = 4000;
// And within 10 seconds of a call that threw.
const WAIT_AFTER_BREAK_MS = 5000;

/** The other side of every call, with its client. It takes the key as an idempotency key only from a call that repeats. */
export class Bank {
  readonly #receipts = new Map<string, string>();
  readonly #serving: string[] = [];

  constructor(private readonly world: World) {}

  isServing(call: string): boolean {
    return this.#serving.includes(call);
  }

  /** Resolves to a receipt. */
  pay(process: Process, part: Part, { key, signal }: { key: string; signal: AbortSignal }): Promise<string> {
    const { world } = this;
    const { random } = world;
    return process.step(async () => {
      signal.throwIfAborted();
      if (world.strikes('the bank refuses the connection')) throw new RetryLater(random.between(0, 30));
      const aborted = new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
      const breaking = world.strikes('lost reply from the bank') && sleep(random.between(1, 300));
      const serving = this.#serve(
        part,
        key,
        Promise.race([aborted, ...(breaking ? [sleep(WAIT_AFTER_BREAK_MS)] : [])]),
      );
      if (breaking) {
        await breaking;
        throw new DependencyError('The connection to the bank broke');
      }
      if (world.strikes('call that ignores its signal')) await sleep(random.between(1000, 120_000));
      else await Promise.race([serving, aborted.then(() => signal.throwIfAborted())]);

      const answer = await serving;
      if (answer === 'lost') throw new DependencyError('The bank did not answer');
      if (answer !== 'declined') return answer.receipt;
      world.record({ type: 'turned down', job: part.id });
      throw Object.assign(new PermanentError('The bank declined'), { name: 'Declined' });
    });
  }

  /** Resolves to the receipt of what was paid under this key. */
  ask(process: Process, key: string): Promise<string | undefined> {
    const { world } = this;
    return process.step(async () => {
      const receipt = this.#receipts.get(key);
      await sleep(world.random.between(1, 300));
      if (world.strikes('lookup fails')) throw new DependencyError('The bank did not answer');
      if (receipt) world.count('payment found by a lookup');
      return receipt;
    });
  }

  async #serve(part: Part, key: string, givenUp: Promise<void>): Promise<{ receipt: string } | 'lost' | 'declined'> {
    const { world } = this;
    const { random } = world;
    const job = part.id;
    world.record({ type: 'requested', job, key });
    this.#serving.push(job);
    if (world.strikes('the bank works until the deadline')) await Promise.race([givenUp, sleep(30_000)]);
    await sleep(random.between(1, random.pick([100, 100, LONGEST_WORK_MS])));
    this.#serving.splice(this.#serving.indexOf(job), 1);
    world.record({ type: 'served', job });

    if (world.strikes('lost request to the bank')) return 'lost';
    const known = part.kind === 'call that repeats' && this.#receipts.get(key);
    if (known) {
      world.count('call repeated under its key');
      return { receipt: known };
    }
    // It may take tomorrow what it declines today.
    if (part.compensation && random.chance(0.6)) return 'declined';
    const receipt = `receipt-${world.nextSerial()}-of-${job}`;
    this.#receipts.set(key, receipt);
    world.record({ type: 'paid', job, receipt });
    return { receipt };
  }
}
