import { checkBackHandler } from 'sqs-once';

export const handler = checkBackHandler({
  listener: {
    async check({ id }) {
      const response = await fetch(`${process.env.LEDGER_URL}/charges/${encodeURIComponent(id)}`);
      if (!response.ok) return 'unknown';
      const { status } = (await response.json()) as { status: string };
      if (status === 'captured') return 'commit';
      return status === 'cancelled' ? 'rollback' : 'unknown';
    },
  },
});
