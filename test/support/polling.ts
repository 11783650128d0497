import { DeleteMessageCommand, GetQueueAttributesCommand, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { lambdaContext } from './world.js';

export async function receiveAll(sqs, QueueUrl, more = {}) {
  const all = { MaxNumberOfMessages: 10, MessageAttributeNames: ['All'], MessageSystemAttributeNames: ['All'] };
  return (await sqs.send(new ReceiveMessageCommand({ QueueUrl, ...all, ...more }))).Messages ?? [];
}

export async function queueArnOf(sqs, QueueUrl) {
  const { Attributes } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['QueueArn'] }));
  return Attributes.QueueArn;
}

/** One poll by Lambda, made with the SDK alone: moto cannot run an event source mapping. */
export async function pollOnce(sqs, QueueUrl, lambda) {
  const eventSourceARN = await queueArnOf(sqs, QueueUrl);
  const Records = (await receiveAll(sqs, QueueUrl)).map((message) => ({
    messageId: message.MessageId,
    receiptHandle: message.ReceiptHandle,
    body: message.Body,
    attributes: message.Attributes,
    messageAttributes: Object.fromEntries(
      Object.entries(message.MessageAttributes ?? {}).map(([key, value]) => [
        key,
        { dataType: value.DataType, stringValue: value.StringValue },
      ]),
    ),
    eventSource: 'aws:sqs',
    eventSourceARN,
  }));
  const { batchItemFailures } = await lambda({ Records }, lambdaContext());
  const failed = batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
  for (const { messageId, receiptHandle: ReceiptHandle } of Records) {
    if (!failed.includes(messageId)) await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
  }
  return { received: Records.length, failed: failed.length };
}
