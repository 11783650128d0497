import middy from '@middy/core';
import { createProducer, eachMessage, transactionalSqs, transportId } from 'sqs-once';
import { tracing } from 'sqs-once/otel';

export const handler = middy()
  .use(transactionalSqs({ tracing: tracing() }))
  .handler(
    eachMessage({ key: transportId }, ({ body, logger }, tx) => {
      logger.info('Forwarding', { to: 'receipts' });
      tx.publish('receipts', body);
    }),
  );

const producer = createProducer({ name: 'checkout' });

export function checkout(orderId: string, headers: Record<string, string | undefined>): Promise<unknown> {
  const propagate = { traceparent: headers.traceparent, correlationId: headers['x-correlation-id'] };
  return producer.transaction(orderId, (tx) => tx.publish('orders', { orderId }), { propagate });
}
