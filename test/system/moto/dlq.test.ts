import { GetQueueAttributesCommand, ReceiveMessageCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, expect, test } from 'vitest';
import { createResources } from '../../support/resources.js';
import { bundleCommand, startNode } from '../../tools/cli/command.js';
import { startMoto } from './server.js';

const moto = await startMoto();
const command = bundleCommand();
afterAll(async () => {
  command.remove();
  await moto.stop();
});
const { sqs, createQueue } = await createResources(moto.clientConfig);

const run = (...args) => startNode([command.path, ...args], { env: moto.env }).done;
const attributesOf = async (QueueUrl) =>
  (await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }))).Attributes;

async function createQueues(name, suffix = '') {
  const dlqUrl = await createQueue(`${name}-dlq${suffix}`);
  const { QueueArn } = await attributesOf(dlqUrl);
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: QueueArn, maxReceiveCount: 1 });
  return { dlqUrl, dlqArn: QueueArn, queueUrl: await createQueue(name + suffix, { RedrivePolicy }) };
}

async function receive(QueueUrl, VisibilityTimeout = 600) {
  const all = { MessageAttributeNames: ['All'], MessageSystemAttributeNames: ['All'] };
  const input = { QueueUrl, MaxNumberOfMessages: 10, VisibilityTimeout, ...all };
  return (await sqs.send(new ReceiveMessageCommand(input))).Messages ?? [];
}

test('what the redrive policy moved is listed and redriven, with its attributes and its id', async () => {
  const { queueUrl, dlqUrl, dlqArn } = await createQueues('orders');
  await run('send', '{"id":"crash"}', '--queue', 'orders', '--attribute', 'bytes:Binary=AP8Q');
  const [{ MessageAttributes: sent }] = await receive(queueUrl, 0);
  await expect.poll(async () => (await receive(queueUrl, 0)).length, { timeout: 10_000 }).toBe(0);
  for (let n = 0; n < 12; n++) await sqs.send(new SendMessageCommand({ QueueUrl: dlqUrl, MessageBody: `other ${n}` }));

  expect((await run('dlq', 'list', '--json', '--queue', dlqArn)).objects()).toHaveLength(13);
  expect(await attributesOf(dlqUrl)).toMatchObject({ ApproximateNumberOfMessages: '13' });

  const one = await run('dlq', 'redrive', '--match', 'crash', '--yes', '--queue', dlqUrl);
  expect([one.stdout, one.stderr, one.status]).toEqual(['1 moved to orders.\n', '', 0]);
  expect(await receive(queueUrl)).toMatchObject([
    {
      Body: '{"id":"crash"}',
      MessageAttributes: { bytes: { BinaryValue: Uint8Array.of(0, 255, 16) }, 'once.id': sent['once.id'] },
    },
  ]);

  expect((await run('dlq', 'redrive', '--all', '--yes', '--queue', 'orders-dlq')).stdout).toBe('12 moved to orders.\n');
  expect(await attributesOf(dlqUrl)).toMatchObject({
    ApproximateNumberOfMessages: '0',
    ApproximateNumberOfMessagesNotVisible: '0',
  });
});

test('a FIFO group is redriven whole and in order', async () => {
  const { queueUrl, dlqUrl } = await createQueues('payments', '.fifo');
  const bodies = Array.from({ length: 13 }, (_, n) => `m${n}`);
  for (const MessageBody of bodies) {
    const ids = { MessageGroupId: 'A', MessageDeduplicationId: MessageBody };
    await sqs.send(new SendMessageCommand({ QueueUrl: dlqUrl, MessageBody, ...ids }));
  }
  expect((await run('dlq', 'list', '--queue', dlqUrl)).stderr).toContain('About 3 more are hidden');
  expect((await run('dlq', 'redrive', '--all', '--yes', '--queue', dlqUrl)).stdout).toBe(
    '13 moved to payments.fifo.\n',
  );
  const moved = await receive(queueUrl);
  expect(moved.map(({ Body, Attributes }) => Attributes.MessageGroupId + Body)).toEqual(
    bodies.slice(0, 10).map((body) => `A${body}`),
  );
  expect(await attributesOf(queueUrl)).toMatchObject({ ApproximateNumberOfMessages: '3' });
});
