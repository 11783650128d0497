import * as v from 'valibot';

export const Payment = v.object({ paymentId: v.string(), accountId: v.string(), cents: v.number() });
