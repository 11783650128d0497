import type { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { SendMessageBatchCommand, type SendMessageBatchRequestEntry } from '@aws-sdk/client-sqs';
import { toSdkAttributes } from '../message/attributes.js';
import { type EntryErrors, entryErrors, UNCONFIRMED } from '../message/batch-call.js';
import type { Destination, OutgoingMessage } from '../store/items.js';
import { type Clients, defaultEventBridge, defaultSns, defaultSqs } from '../support/clients.js';
import { isOrdered } from './destinations.js';
import { attributesToSend } from './outgoing.js';

const BUS_TRUSTED_MS = 60_000;
const busesSeen = new WeakMap<EventBridgeClient, Map<string, number>>();

/** One call. The SNS and EventBridge clients are loaded on first use, so that other handlers start faster. */
export async function sendBatch(
  clients: Clients,
  destination: Destination,
  messages: readonly OutgoingMessage[],
): Promise<EntryErrors> {
  if ('eventBusName' in destination) return putEvents(clients, destination, messages);
  if ('queueUrl' in destination) {
    const Entries = messages.map((message, index) => ({
      ...entry(message, index),
      MessageBody: message.body,
      DelaySeconds: message.delaySeconds,
    }));
    const command = new SendMessageBatchCommand({ QueueUrl: destination.queueUrl, Entries });
    return entryErrors(messages, await (clients.sqs ?? defaultSqs()).send(command));
  }
  const { PublishBatchCommand } = await import('@aws-sdk/client-sns');
  const PublishBatchRequestEntries = messages.map((message, index) => ({
    ...entry(message, index),
    Message: message.body,
  }));
  const command = new PublishBatchCommand({ TopicArn: destination.topicArn, PublishBatchRequestEntries });
  return entryErrors(messages, await (clients.sns ?? (await defaultSns())).send(command));
}

function entry(message: OutgoingMessage, index: number): Omit<SendMessageBatchRequestEntry, 'MessageBody'> {
  return {
    Id: String(index),
    MessageAttributes: toSdkAttributes(attributesToSend(message)),
    MessageGroupId: message.groupId,
    MessageDeduplicationId: isOrdered(message.destination) ? message.id : undefined,
  };
}

async function putEvents(
  clients: Clients,
  { eventBusName, source, detailType }: Extract<Destination, { eventBusName: string }>,
  messages: readonly OutgoingMessage[],
): Promise<EntryErrors> {
  const { DescribeEventBusCommand, PutEventsCommand } = await import('@aws-sdk/client-eventbridge');
  const client = clients.eventBridge ?? (await defaultEventBridge());
  // EventBridge answers 200 for a bus that does not exist, and drops the events.
  const seen = busesSeen.get(client) ?? new Map<string, number>();
  if (Date.now() - (seen.get(eventBusName) ?? Number.NEGATIVE_INFINITY) > BUS_TRUSTED_MS) {
    await client.send(new DescribeEventBusCommand({ Name: eventBusName }));
    busesSeen.set(client, seen.set(eventBusName, Date.now()));
  }
  const shared = { EventBusName: eventBusName, Source: source, DetailType: detailType };
  const { Entries = [] } = await client.send(
    new PutEventsCommand({ Entries: messages.map(({ body }) => ({ ...shared, Detail: body })) }),
  );
  return messages.map((_, index) => {
    const { EventId, ErrorCode, ErrorMessage } = Entries[index] ?? {};
    if (ErrorCode) return `${ErrorCode}: ${ErrorMessage}`;
    return EventId ? undefined : UNCONFIRMED;
  });
}
