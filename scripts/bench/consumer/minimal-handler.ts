import middy from '@middy/core';
import { eachMessage, transactionalSqs, transportId } from 'sqs-once';

export const handler = middy()
  .use(transactionalSqs())
  .handler(eachMessage({ key: transportId }, ({ key }, tx) => tx.put({ TableName: 'seen', Item: { id: key } })));
