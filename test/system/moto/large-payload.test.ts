import { onTestFinished, test } from 'vitest';
import { followLargePayload } from '../large-payload.js';
import { startMoto } from './server.js';

test('a 3 MB message is dead-lettered, redriven and applied once', async () => {
  const moto = await startMoto();
  onTestFinished(moto.stop);
  await followLargePayload(moto);
});
