import { DynamoDBClient, TransactWriteItemsCommand, type TransactWriteItemsInput } from '@aws-sdk/client-dynamodb';
import { SendMessageCommand, type SendMessageRequest, SQSClient } from '@aws-sdk/client-sqs';

interface Requests {
  readonly transaction: TransactWriteItemsInput;
  readonly message: SendMessageRequest;
}

// Only ever imported. The clients are made inside the handler, as ours are.
export const handler = ({ transaction, message }: Requests): Promise<unknown> =>
  Promise.all([
    new DynamoDBClient({}).send(new TransactWriteItemsCommand(transaction)),
    new SQSClient({ useQueueUrlAsEndpoint: false }).send(new SendMessageCommand(message)),
  ]);
