import middy from '@middy/core';
import { eachMessage, transactionalSqs } from 'sqs-once';

const TableName = 'accounts';

const writes = {
  add: ({ body }, tx) => tx.add({ TableName, Key: { id: body.account }, Add: { balance: body.cents } }),
  async readModifyWrite({ body }, tx) {
    const account = await tx.get({ TableName, Key: { id: body.account } });
    tx.put({ TableName, Item: { id: body.account, balance: (account?.balance ?? 0) + body.cents } });
  },
};

export function sqsOnce({ write = 'add', pack = false }) {
  const deadLetterQueueUrl = 'http://127.0.0.1/000000000000/dlq';
  return middy()
    .use(transactionalSqs({ consumer: 'bench', tableName: 'store', deadLetterQueueUrl, partialResponses: true, pack }))
    .handler(eachMessage({ key: ({ body }) => body.id }, writes[write]));
}
