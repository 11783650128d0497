import { fileURLToPath } from 'node:url';
import { CfnOutput, Stack, type StackProps } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { BundledFunction, TransactionalConsumer, TransactionalProducer } from 'sqs-once/cdk';
import type { StateStack } from './state-stack.js';

/** The chain checkout → orders → payments → receipts. Deleting this stack loses no data. */
export class ServiceStack extends Stack {
  constructor(scope: Construct, id: string, { state, ...props }: StackProps & { readonly state: StateStack }) {
    super(scope, id, props);

    const receipts = new TransactionalConsumer(this, 'Receipts', {
      consumerName: 'receipts',
      entry: handler('receipts'),
      store: state.store,
      queueScope: state,
      tables: { RECEIPTS_TABLE: state.receipts },
    });

    const payments = new TransactionalConsumer(this, 'Payments', {
      consumerName: 'payments',
      entry: handler('payments'),
      store: state.store,
      queueScope: state,
      fifo: true,
      tables: { ACCOUNTS_TABLE: state.accounts },
      destinations: { receipts: receipts.queue },
    });

    const orders = new TransactionalConsumer(this, 'Orders', {
      consumerName: 'orders',
      entry: handler('orders'),
      store: state.store,
      queueScope: state,
      tables: { STOCK_TABLE: state.stock, ORDERS_TABLE: state.orders },
      destinations: { payments: payments.queue },
    });

    const checkout = new BundledFunction(this, 'CheckoutFunction', { entry: handler('checkout') });
    new TransactionalProducer(this, 'Checkout', {
      producerName: 'checkout',
      function: checkout,
      store: state.store,
      tables: { CHECKOUTS_TABLE: state.checkouts },
      destinations: { orders: orders.queue },
    });

    new CfnOutput(this, 'CheckoutFunctionName', { value: checkout.functionName });
  }
}

function handler(name: string): string {
  return fileURLToPath(new URL(`../../handlers/shop/${name}.ts`, import.meta.url));
}
