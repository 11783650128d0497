import middy from '@middy/core';
import { eachMessage, type Message, type Transaction, transactionalSqs } from 'sqs-once';
import type { BatchHandler, Payment, Workload, Write } from './workloads.js';

const TableName = 'accounts';

const writes: Record<Write, (message: Message<Payment>, tx: Transaction) => void | Promise<void>> = {
  add: ({ body }, tx) => tx.add({ TableName, Key: { id: body.account }, Add: { balance: body.cents } }),
  async readModifyWrite({ body }, tx) {
    const account = await tx.get<{ balance: number }>({ TableName, Key: { id: body.account } });
    tx.put({ TableName, Item: { id: body.account, balance: (account?.balance ?? 0) + body.cents } });
  },
};

export function sqsOnce({ write = 'add', pack = false }: Pick<Workload, 'write' | 'pack'>): BatchHandler {
  const deadLetterQueueUrl = 'http://127.0.0.1/000000000000/dlq';
  return middy()
    .use(transactionalSqs({ consumer: 'bench', tableName: 'store', deadLetterQueueUrl, partialResponses: true, pack }))
    .handler(eachMessage<Payment>({ key: ({ body }) => body.id }, writes[write]));
}
