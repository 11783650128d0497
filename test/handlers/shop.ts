import { handler as checkout } from '../../handlers/shop/checkout.js';
import { handler as orders } from '../../handlers/shop/orders.js';
import { handler as payments } from '../../handlers/shop/payments.js';
import { handler as receipts } from '../../handlers/shop/receipts.js';
import { handler as reminders } from '../../handlers/shop/reminders.js';

const byId = { id: 'S' } as const;
export const shop = {
  producers: { checkout: { handler: checkout } },
  consumers: {
    orders: { handler: orders },
    payments: { handler: payments, fifo: true },
    receipts: { handler: receipts },
    reminders: { handler: reminders },
  },
  tables: {
    CHECKOUTS_TABLE: byId,
    STOCK_TABLE: byId,
    ORDERS_TABLE: byId,
    ACCOUNTS_TABLE: byId,
    RECEIPTS_TABLE: byId,
    REMINDERS_TABLE: byId,
  },
};

export const order = (orderId, changes = {}) => ({
  orderId,
  accountId: 'zoë',
  sku: 'tea',
  quantity: 2,
  cents: 500,
  ...changes,
});
