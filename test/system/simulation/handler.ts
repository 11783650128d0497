import { type Message, PermanentError, RetryLater, type Transaction } from 'sqs-once';
import { DependencyError } from './bank.js';
import { stage } from './business.js';
import type { Try } from './history.js';
import type { Process } from './process.js';
import type { Job } from './scenario.js';
import { sleep } from './virtual-time.js';
import type { World } from './world.js';

/** A consumer's handler: the business code, with a note in the logbook of how each run ends. */
export async function handle(
  world: World,
  process: Process,
  message: Message<{ id: string }>,
  tx: Transaction,
): Promise<void> {
  // The code of a crashed process goes on in memory, and must do nothing that is noticed.
  if (process.hasCrashed) return process.awake();
  const job = world.scenario.jobs.get(message.body.id) as Job;
  const run = world.nextSerial();
  const tried = world.logbook.handlerStarted(message, run);
  const end = (how: Try['end']): void => {
    if (tried.end === 'cut off' && !process.hasCrashed) Object.assign(tried, { end: how, endedAt: Date.now() });
  };
  message.signal.addEventListener('abort', () => end('hung'));

  if (job.flaw === 'kills') {
    // At once, or when its neighbours have had time to commit.
    if (world.random.chance(0.5)) await sleep(world.random.between(1, 1000));
    if (process.hasCrashed) return process.awake();
    end('killed');
    world.count('process killed by a message');
    process.crash('killed by a message');
    return process.awake();
  }
  try {
    await stage(world, process, job, tx, run);
    end('staged');
  } catch (error) {
    end(endOf(error));
    throw error;
  }
}

function endOf(error: unknown): Try['end'] {
  if (error instanceof DependencyError) return 'threw';
  if (error instanceof PermanentError) return 'refused for good';
  return error instanceof RetryLater ? 'asked for later' : 'service failed';
}
