import { Stack } from 'aws-cdk-lib';
import { CfnQueue } from 'aws-cdk-lib/aws-sqs';
import { expect, it } from 'vitest';
import { AdoptingStack, ImportsStack, OrdersStack, PaymentsStack } from '../../docs/examples/deploying.js';
import { ServiceStack } from '../../infra/shop/service-stack.js';
import { StateStack } from '../../infra/shop/state-stack.js';
import { templateOf, unbundledApp } from './support.js';

const idsOf = (stack, type) =>
  Object.entries(templateOf(stack).Resources)
    .filter(([, { Type }]) => type.test(Type))
    .map(([id]) => id);

it("keeps the shop's data in one stack, under logical ids that must not change", () => {
  const app = unbundledApp();
  const state = new StateStack(app, 'ShopState');
  const service = new ServiceStack(app, 'Shop', { state });

  expect(idsOf(service, /::Function$/)).not.toHaveLength(0);
  expect(idsOf(service, /::(Table|Queue)$/)).toEqual([]);
  expect(idsOf(state, /::(Table|Queue)$/)).toMatchInlineSnapshot(`
    [
      "StoreTable0CCFA19B",
      "Checkouts47A571C5",
      "Stock38709CBC",
      "OrdersA9B65338",
      "AccountsBE8A900E",
      "Receipts59C0D3E0",
      "Reminders48320266",
      "Payouts4408E43F",
      "ReceiptsQueuesDeadLetterQueue77F9D8A2",
      "ReceiptsQueuesQueue578EBE88",
      "PaymentsQueuesDeadLetterQueue8C880C26",
      "PaymentsQueuesQueue7AD0AE39",
      "RemindersQueuesDeadLetterQueue7B81728B",
      "RemindersQueuesQueueA5ED4B0E",
      "OrdersQueuesDeadLetterQueueBB144561",
      "OrdersQueuesQueueDFF32FC5",
      "PayoutsQueuesDeadLetterQueue882D42A8",
      "PayoutsQueuesQueueED27CDA0",
    ]
  `);
});

it("passes CDK's validation with the manual's stacks, which a bad resource does not", () => {
  const appWith = (spoil?) => {
    const app = unbundledApp();
    new PaymentsStack(app, 'Payments');
    new OrdersStack(app, 'Orders');
    new ImportsStack(app, 'Imports');
    new AdoptingStack(app, 'Adopting');
    spoil?.(new Stack(app, 'Bad'));
    return app;
  };
  expect(appWith().synth().stacks).toHaveLength(4);
  expect(() => appWith((stack) => new CfnQueue(stack, 'Queue', { delaySeconds: 901 })).synth()).toThrow(/901/);
});
