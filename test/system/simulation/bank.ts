import { PermanentError, RetryLater } from 'sqs-once';
import { ALL_MARKS, DependencyError } from './errors.js';
import type { Process } from './process.js';
import type { Call } from './programs/program.js';
import { sleep } from './virtual-time.js';
import type { World } from './world.js';

// The promise holds for a bank that is done with a request within 10 seconds of a call that threw.
const WORK_AFTER_BREAK_MS = 5000;
const LAST_WORK_MS = 4000;

interface Payment {
  readonly key: string;
  readonly receipt: string;
  readonly forgottenAt: number;
  readonly shownAt: number;
}

/** The other side of every call, with its client. Each call says what kind of bank it goes to. */
export class Bank {
  readonly #payments: Payment[] = [];
  readonly #serving: string[] = [];

  constructor(private readonly world: World) {}

  isServing(call: string): boolean {
    return this.#serving.includes(call);
  }

  /** Resolves to a receipt. */
  pay(
    process: Process,
    call: Call,
    amount: number,
    { key, signal }: { key: string; signal: AbortSignal },
  ): Promise<string> {
    const { world } = this;
    const { random } = world;
    const job = call.id;
    return process.step(async () => {
      signal.throwIfAborted();
      if (world.strikes('the bank refuses the connection')) throw new RetryLater(random.between(0, 30));
      const outage = world.suffers('long outage: the bank fails');
      if (outage) throw new DependencyError('The bank is down', outage.mark);
      const aborted = new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
      const isReplyLost =
        world.suffers('long outage: the bank loses its replies') || world.strikes('lost reply from the bank');
      const breaking = isReplyLost && sleep(random.between(1, 300));
      const givenUp = Promise.race([aborted, ...(breaking ? [sleep(WORK_AFTER_BREAK_MS)] : [])]);
      world.record({ type: 'requested', job, key });
      const serving = this.#work(call, givenUp).then(() => this.#answer(call, amount, key));
      if (breaking) {
        await breaking;
        throw new DependencyError('The connection to the bank broke', random.pick(ALL_MARKS));
      }
      if (world.strikes('call that ignores its signal')) await sleep(random.between(1000, 120_000));
      else if (await Promise.race([serving.then(() => false), aborted.then(() => true)])) {
        world.record({ type: 'cut off', job, faultsSoFar: world.faultsSoFar });
        throw signal.reason;
      }

      const answer = await serving;
      if (answer === 'lost') throw new DependencyError('The bank did not answer', random.pick(ALL_MARKS));
      if (answer !== 'declined') return answer.receipt;
      world.record({ type: 'turned down', job });
      throw Object.assign(new PermanentError('The bank declined'), { name: 'Declined' });
    });
  }

  /** Resolves to the receipt of what was paid under this key, once the bank shows it. */
  ask(process: Process, key: string): Promise<string | undefined> {
    const { world } = this;
    return process.step(async () => {
      const shown = this.#payments.find((payment) => payment.key === key && payment.shownAt <= Date.now());
      await sleep(world.random.between(1, 300));
      if (world.strikes('lookup fails')) throw new DependencyError('The lookup failed', world.random.pick(ALL_MARKS));
      if (shown) world.count('payment found by a lookup');
      return shown?.receipt;
    });
  }

  /** It goes on for a little while after its caller has given up. */
  async #work({ id, bank }: Call, givenUp: Promise<void>): Promise<void> {
    const { world } = this;
    const { random } = world;
    const ms = world.strikes('the bank works until the deadline')
      ? 30_000
      : random.between(bank.takesMs * 0.8, bank.takesMs);
    this.#serving.push(id);
    const done = sleep(ms).then(() => true);
    if (!(await Promise.race([done, givenUp]))) await Promise.race([done, sleep(random.between(1, LAST_WORK_MS))]);
    this.#serving.splice(this.#serving.indexOf(id), 1);
    world.record({ type: 'served', job: id });
  }

  #answer({ id: job, bank }: Call, amount: number, key: string): { receipt: string } | 'lost' | 'declined' {
    const { world } = this;
    const now = Date.now();
    if (world.strikes('lost request to the bank')) return 'lost';
    const known = this.#payments.find((payment) => payment.key === key && now < payment.forgottenAt);
    // It may check a request before it looks at the key.
    if (known && bank.mayDecline && world.strikes('the bank declines the repeat of a payment')) return 'declined';
    if (known) {
      world.count('call repeated under its key');
      return known;
    }
    // It may take tomorrow what it declines today.
    if (bank.mayDecline && world.random.chance(0.6)) return 'declined';
    const receipt = `receipt-${world.nextSerial()}-of-${job}`;
    this.#payments.push({ key, receipt, forgottenAt: now + bank.keepsKeysMs, shownAt: now + bank.showsAfterMs });
    world.record({ type: 'paid', job, receipt, amount });
    return { receipt };
  }
}
