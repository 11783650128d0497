// The client of a bank that has no idempotency keys: it pays as often as it is asked, whatever the reference.
import * as v from 'valibot';

const Answer = v.object({ status: v.picklist(['paid', 'declined']) });
export type Answer = v.InferOutput<typeof Answer>;

export interface Transfer {
  readonly reference: string;
  readonly accountId: string;
  readonly cents: number;
}

export async function pay(transfer: Transfer, signal?: AbortSignal): Promise<Answer> {
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(transfer) };
  return v.parse(Answer, await ask('/transfers', { ...request, signal }));
}

export async function find(reference: string, signal?: AbortSignal): Promise<Answer | undefined> {
  return v.parse(v.array(Answer), await ask(`/transfers?${new URLSearchParams({ reference })}`, { signal }))[0];
}

async function ask(path: string, request: RequestInit): Promise<unknown> {
  const response = await fetch(new URL(path, process.env.BANK_URL), request);
  const text = await response.text();
  if (!response.ok) throw new Error(`The bank answered ${response.status}`);
  return JSON.parse(text);
}
