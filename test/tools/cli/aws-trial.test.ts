import { afterAll, test } from 'vitest';
import { tryDlqCommands } from '../../../scripts/aws/dlq-trial.js';
import { createShop, STACK } from '../operations/fixture.js';
import { bundleCommand } from './command.js';

const command = bundleCommand();
afterAll(command.remove);

test("the DLQ commands of test:aws pass on an untidy DLQ, under the runbook's policy", async (context) => {
  const shop = await createShop(context, { command, fifo: true, untidy: 1 });
  async function run(...args) {
    const { stdout } = await shop.run(...args, ...STACK);
    await shop.consume();
    return stdout;
  }
  await tryDlqCommands({ run, directory: shop.directory, log() {}, patience: {} });
}, 180_000);
