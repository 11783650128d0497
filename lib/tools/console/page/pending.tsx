import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Pending, PendingHalf } from '../../operations/pending.js';
import type { PendingListing } from '../protocol.js';
import { type CallState, useCall } from './api.js';
import { Ago, CallError, counted, Dialog, Empty, Remarks, Working } from './parts.js';

interface Props {
  readonly half: boolean;
  readonly listing: CallState<PendingListing>;
  readonly refresh: () => void;
}

type Action = 'retry' | 'commit' | 'rollback';

const QUESTIONS = {
  commit: [
    'Commit',
    'Do this only if its local transaction committed. The message is sent, and cannot be called back.',
  ],
  rollback: ['Roll back', 'Do this only if its local transaction did not commit. The message is not sent.'],
} as const;

export function PendingItems({ half, listing, refresh }: Props): VNode {
  const repair = useCall<string>('repair');
  const [asking, setAsking] = useState<{ pending: PendingHalf; action: keyof typeof QUESTIONS }>();
  useEffect(() => void refresh(), []);

  async function act({ table, pk }: Pending, action: Action): Promise<void> {
    setAsking(undefined);
    await repair.run({ table, pk, action });
    refresh();
  }

  const items = listing.result?.items.filter(({ state }) => (state !== 'unsent') === half);
  return (
    <>
      <header class="title">
        <h1>{half ? 'Half messages' : 'Outbox'}</h1>
        <button type="button" onClick={refresh}>
          Refresh
        </button>
      </header>
      <Working on={listing} verb="Reading" />
      <CallError of={listing} />
      <CallError of={repair} />
      {repair.result && !repair.busy && <output class="remark good">{repair.result}</output>}
      <Remarks remarks={listing.result?.remarks ?? []} />
      {items?.length === 0 && (
        <Empty title="Nothing waits">
          {half ? 'No half message needs a decision.' : 'No committed message is unsent.'}
        </Empty>
      )}
      {items?.map((pending) => (
        <article key={pending.table + pending.pk} class="card pending">
          <header>
            <h2>{pending.state === 'unsent' ? pending.pk : pending.id}</h2>
            <span class={`pill ${pending.state === 'prepared' ? '' : 'warning'}`}>{pending.state}</span>
            <small class="origin">
              {pending.owner} · <Ago time={pending.createdAt} /> ·{' '}
              {pending.state === 'unsent' ? counted(pending.sweeps, 'sweep') : counted(pending.checks, 'check')}
            </small>
            {pending.state !== 'unsent' ? (
              (['rollback', 'commit'] as const).map((action) => (
                <button
                  key={action}
                  type="button"
                  disabled={repair.busy}
                  onClick={() => setAsking({ pending, action })}
                >
                  {QUESTIONS[action][0]}…
                </button>
              ))
            ) : (
              <button type="button" disabled={repair.busy} onClick={() => act(pending, 'retry')}>
                Send now
              </button>
            )}
          </header>
          {pending.state === 'unsent' && pending.lastError && <p class="remark danger">{pending.lastError}</p>}
          {pending.messages.map(({ destination, body }, index) => (
            <pre key={index}>
              <b>→ {destination}</b> {body}
            </pre>
          ))}
        </article>
      ))}
      {asking && (
        <Dialog
          kind="modal"
          title={`${QUESTIONS[asking.action][0]} ${asking.pending.id}?`}
          onClose={() => setAsking(undefined)}
        >
          <p>{QUESTIONS[asking.action][1]}</p>
          <div class="actions">
            <button type="button" class="primary" onClick={() => act(asking.pending, asking.action)}>
              {QUESTIONS[asking.action][0]}
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}
