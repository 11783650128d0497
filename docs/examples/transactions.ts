import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocumentClient, paginateQuery } from '@aws-sdk/lib-dynamodb';
import { PermanentError, type Transaction } from 'sqs-once';

export function withdraw(tx: Transaction, id: string, cents: number): void {
  tx.add(
    { TableName: process.env.ACCOUNTS_TABLE, Key: { id }, Add: { balance: -cents }, Min: { balance: 0 } },
    { onConditionFailed: 'dead-letter' },
  );
}

export function ship(tx: Transaction, id: string): void {
  tx.update({
    TableName: process.env.ORDERS_TABLE,
    Key: { id },
    UpdateExpression: 'SET stage = :shipped',
    ConditionExpression: 'stage = :paid',
    ExpressionAttributeValues: { ':paid': 'paid', ':shipped': 'shipped' },
  });
}

const client = DynamoDBDocumentClient.from(new DynamoDBClient({}));

export async function payOut(tx: Transaction, accountDay: string, id: string, cents: number): Promise<void> {
  const TableName = process.env.PAYOUTS_TABLE;
  await tx.lock(`payouts#${accountDay}`);
  const query = {
    TableName,
    KeyConditionExpression: 'accountDay = :day',
    ExpressionAttributeValues: { ':day': accountDay },
    ConsistentRead: true,
  };
  let total = cents;
  for await (const { Items = [] } of paginateQuery({ client }, query)) {
    for (const payout of Items) total += payout.cents;
  }
  if (total > 100_000) throw new PermanentError('over the daily limit');
  tx.put({ TableName, Item: { accountDay, id, cents } });
}

export async function payInterest(tx: Transaction, id: string): Promise<void> {
  const TableName = process.env.ACCOUNTS_TABLE;
  const account = await tx.get<{ id: string; balance: number; frozen?: boolean }>({ TableName, Key: { id } });
  if (!account || account.frozen) throw new PermanentError(`account ${id} cannot earn interest`);
  tx.put({ TableName, Item: { ...account, balance: Math.round(account.balance * 1.01) } });
}
