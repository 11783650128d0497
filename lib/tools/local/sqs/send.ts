import { hash } from 'node:crypto';
import { uuidOf } from '../identity.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { attributesDigest, type Content, sequenceNumberOf } from './message.js';
import { append, type Queue } from './queue.js';
import { findQueue } from './queue-operations.js';
import {
  checkBatch,
  checkBatchBytes,
  checkCharacters,
  checkFifoId,
  DEDUPLICATION_WINDOW_MS,
  integerIn,
  invalidValue,
  MAX_MESSAGE_BYTES,
  messageBytes,
  missing,
  parseAttributes,
  runBatch,
} from './rules.js';

export const sendOperations: Operations = {
  SendMessage(world, input) {
    const queue = findQueue(world, input.QueueUrl);
    checkFifoIdsPresent(queue, input);
    return send(world, queue, input);
  },

  SendMessageBatch(world, { QueueUrl, Entries }) {
    const queue = findQueue(world, QueueUrl);
    checkBatch(Entries);
    checkBatchBytes(
      Entries.map((entry) => messageBytes(entry.MessageBody, entry.MessageAttributes)),
      MAX_MESSAGE_BYTES,
    );
    for (const entry of Entries) checkFifoIdsPresent(queue, entry);
    return runBatch(Entries, (entry) => send(world, queue, entry));
  },
};

/** Apart from the other rules, because it fails a whole batch. */
export function checkFifoIdsPresent(queue: Queue, input: Wire): void {
  if (!queue.fifo) return;
  if (input.MessageGroupId === undefined) throw missing('MessageGroupId');
  if (input.MessageDeduplicationId === undefined && queue.attributes.ContentBasedDeduplication !== 'true') {
    throw invalidValue(
      'The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly',
    );
  }
}

function send(world: World, queue: Queue, input: Wire): Wire {
  const { MessageBody: body, MessageGroupId: groupId, MessageDeduplicationId: deduplicationId, DelaySeconds } = input;
  if (!body) throw missing('MessageBody');
  checkCharacters(body, 'the message body');
  const attributes = parseAttributes(input.MessageAttributes);
  const maxBytes = Number(queue.attributes.MaximumMessageSize);
  if (messageBytes(body, input.MessageAttributes) > maxBytes) {
    throw invalidValue(`One or more parameters are invalid. Reason: Message must be shorter than ${maxBytes} bytes.`);
  }

  checkFifoId('MessageGroupId', groupId);
  checkFifoId('MessageDeduplicationId', deduplicationId);
  if (DelaySeconds !== undefined) integerIn('DelaySeconds', DelaySeconds, 0, 900);
  if (queue.fifo ? DelaySeconds > 0 : deduplicationId !== undefined) {
    const parameter = queue.fifo ? 'DelaySeconds' : 'MessageDeduplicationId';
    throw invalidValue(`The request includes the parameter ${parameter}, which is not valid for this queue type.`);
  }

  const { AWSTraceHeader, ...others } = input.MessageSystemAttributes ?? {};
  if (Object.keys(others).length > 0 || (AWSTraceHeader && !AWSTraceHeader.StringValue)) {
    throw invalidValue('The only message system attribute is AWSTraceHeader, a non-empty String.');
  }

  const content = { body, attributes, groupId, deduplicationId, traceHeader: AWSTraceHeader?.StringValue };
  return {
    ...enqueue(world, queue, content, queue.fifo ? undefined : DelaySeconds),
    MD5OfMessageBody: hash('md5', body),
    MD5OfMessageAttributes: attributesDigest(input.MessageAttributes),
    MD5OfMessageSystemAttributes: attributesDigest(input.MessageSystemAttributes),
  };
}

/** Stores a message that has been checked, unless it repeats one within a FIFO queue's deduplication window. */
export function enqueue(world: World, queue: Queue, content: Content, delaySeconds?: number): Wire {
  const now = world.clock.now();
  const serial = world.nextSerial();
  const reply = { MessageId: uuidOf(serial), SequenceNumber: queue.fifo ? sequenceNumberOf(serial) : undefined };
  const deduplicationId = queue.fifo ? (content.deduplicationId ?? hash('sha256', content.body)) : undefined;
  if (queue.fifo) {
    const key = `${queue.attributes.DeduplicationScope === 'messageGroup' ? content.groupId : ''} ${deduplicationId}`;
    const earlier = queue.accepted.get(key);
    if (earlier && now < earlier.expiresAt) return earlier.reply;
    queue.accepted.set(key, { expiresAt: now + DEDUPLICATION_WINDOW_MS, reply });
  }
  const message = {
    ...content,
    serial,
    id: reply.MessageId,
    sequenceNumber: reply.SequenceNumber,
    deduplicationId,
    sentAt: now,
    visibleAt: now + (delaySeconds ?? Number(queue.attributes.DelaySeconds)) * 1000,
    receiveCount: 0,
  };
  append(queue, message, now);
  world.clock.wake(queue.name);
  return reply;
}
