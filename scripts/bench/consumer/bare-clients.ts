import { DynamoDBClient, TransactWriteItemsCommand } from '@aws-sdk/client-dynamodb';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';

// Only ever imported. The clients are made inside the handler, as ours are.
export const handler = ({ transaction, message }) =>
  Promise.all([
    new DynamoDBClient({}).send(new TransactWriteItemsCommand(transaction)),
    new SQSClient({ useQueueUrlAsEndpoint: false }).send(new SendMessageCommand(message)),
  ]);
