import type { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { SendMessageBatchCommand, type SendMessageBatchRequestEntry } from '@aws-sdk/client-sqs';
import { toSdkAttributes } from '../message/attributes.js';
import type { Destination, OutgoingMessage } from '../store/records.js';
import { type Clients, defaultEventBridge, defaultSns, defaultSqs } from '../support/clients.js';
import { isOrdered } from './destinations.js';
import { attributesToSend } from './outgoing.js';

/** For each message in order: why it was refused, or undefined once it is sent. */
type Refusals = (string | undefined)[];

interface BatchReply {
  readonly Successful?: readonly { readonly Id?: string }[];
  readonly Failed?: readonly { readonly Id?: string; readonly Code?: string; readonly Message?: string }[];
}

const UNCONFIRMED = 'The reply did not confirm this entry';
const BUS_TRUSTED_MS = 60_000;
const busesSeen = new WeakMap<EventBridgeClient, Map<string, number>>();

/** One call. The SNS and EventBridge clients are loaded on first use, so that other handlers start faster. */
export async function sendBatch(
  clients: Clients,
  destination: Destination,
  messages: readonly OutgoingMessage[],
): Promise<Refusals> {
  if ('eventBusName' in destination) return putEvents(clients, destination, messages);
  if ('queueUrl' in destination) {
    const Entries = messages.map((message, index) => ({
      ...entry(message, index),
      MessageBody: message.body,
      DelaySeconds: message.delaySeconds,
    }));
    const command = new SendMessageBatchCommand({ QueueUrl: destination.queueUrl, Entries });
    return refusals(messages, await (clients.sqs ?? defaultSqs()).send(command));
  }
  const { PublishBatchCommand } = await import('@aws-sdk/client-sns');
  const PublishBatchRequestEntries = messages.map((message, index) => ({
    ...entry(message, index),
    Message: message.body,
  }));
  const command = new PublishBatchCommand({ TopicArn: destination.topicArn, PublishBatchRequestEntries });
  return refusals(messages, await (clients.sns ?? (await defaultSns())).send(command));
}

function entry(message: OutgoingMessage, index: number): Omit<SendMessageBatchRequestEntry, 'MessageBody'> {
  return {
    Id: String(index),
    MessageAttributes: toSdkAttributes(attributesToSend(message)),
    MessageGroupId: message.groupId,
    MessageDeduplicationId: isOrdered(message.destination) ? message.id : undefined,
  };
}

function refusals(messages: readonly OutgoingMessage[], { Successful = [], Failed = [] }: BatchReply): Refusals {
  return messages.map((_, index) => {
    const failure = Failed.find(({ Id }) => Id === String(index));
    if (failure) return [failure.Code, failure.Message].filter(Boolean).join(': ') || UNCONFIRMED;
    return Successful.some(({ Id }) => Id === String(index)) ? undefined : UNCONFIRMED;
  });
}

async function putEvents(
  clients: Clients,
  { eventBusName, source, detailType }: Extract<Destination, { eventBusName: string }>,
  messages: readonly OutgoingMessage[],
): Promise<Refusals> {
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
