import type { Context } from 'aws-lambda';
import { eachMessage, type Message, PermanentError, type Transaction, transportId } from 'sqs-once';

export function reserve(tx: Transaction, sku: string, quantity: number): void {
  tx.update(
    {
      TableName: process.env.STOCK_TABLE,
      Key: { id: sku },
      UpdateExpression: 'SET available = available - :quantity',
      ConditionExpression: 'available >= :quantity',
      ExpressionAttributeValues: { ':quantity': quantity },
    },
    { onConditionFailed: 'dead-letter' },
  );
}

export async function payInterest(tx: Transaction, id: string): Promise<void> {
  const TableName = process.env.ACCOUNTS_TABLE;
  const account = await tx.get<{ id: string; balance: number; frozen?: boolean }>({ TableName, Key: { id } });
  if (!account || account.frozen) throw new PermanentError(`account ${id} cannot earn interest`);
  tx.put({ TableName, Item: { ...account, balance: Math.round(account.balance * 1.01) } });
}

type WithSecret = Context & { apiKey: string };

export const notify = eachMessage({ key: transportId }, async (message: Message<unknown, WithSecret>) => {
  const headers = { authorization: message.context.apiKey, 'idempotency-key': encodeURIComponent(message.key) };
  const response = await fetch('https://example.com/notify', { method: 'POST', headers, signal: message.signal });
  if (!response.ok) throw new Error(`notify answered ${response.status}`);
});
