import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { ConsumerStatus, ListedLetter, Listing } from '../protocol.js';
import { useCall } from './api.js';
import { Chart } from './chart.js';
import { Detail } from './detail.js';
import { Ago, CallError, Dialog, Empty, number, Remarks, Working } from './parts.js';
import { Redrive } from './redrive.js';
import { Groups, Letters, moveFocus } from './tables.js';

export function DeadLetters({ consumer, onChange }: { consumer: ConsumerStatus; onChange: () => void }): VNode {
  const letters = useCall<Listing>('letters');
  const search = useRef<HTMLInputElement>(null);
  const changed = useRef(false);
  const [match, setMatch] = useState<string>();
  const [focus, setFocus] = useState<string>();
  const [open, setOpen] = useState<ListedLetter | 'bulk'>();

  async function load(text: string | undefined): Promise<void> {
    // The redrive button goes by the search that the page shows, never by one that is still running.
    if (!(await letters.run({ consumer: consumer.name, selection: { match: text } }))) return;
    setMatch(text);
    setFocus(undefined);
  }

  function close(): void {
    setOpen(undefined);
    if (!changed.current) return;
    changed.current = false;
    onChange();
    void load(match);
  }

  function onSend(): void {
    changed.current = true;
  }

  useEffect(() => {
    function onKey(event: KeyboardEvent): void {
      moveFocus(event);
      if (event.key !== '/' || document.activeElement?.matches('input, dialog *')) return;
      event.preventDefault();
      search.current?.focus();
    }
    void load(undefined);
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);

  const listing = letters.result;
  const scope = focus ? 'this group' : match ? 'the matches' : 'all';
  return (
    <>
      <header class="title">
        <h1>{consumer.name}</h1>
        <form
          onSubmit={(event) => {
            event.preventDefault();
            void load(search.current?.value.trim() || undefined);
          }}
        >
          <label class="search">
            <input ref={search} type="search" aria-label="Search" placeholder="Search body, key, type or error" />
            <kbd>/</kbd>
          </label>
          <button type="submit">Read queue</button>
        </form>
        <button
          type="button"
          class="primary"
          disabled={!listing?.total || letters.busy}
          onClick={() => setOpen('bulk')}
        >
          Redrive {scope}…
        </button>
      </header>
      {consumer.outage && (
        <p class="remark danger">
          In an outage since <Ago time={consumer.outage.since} />. Its messages wait in the queue.{' '}
          {consumer.outage.lastError}
        </p>
      )}
      <Working on={letters} verb="Reading" />
      <CallError of={letters} />
      {listing && <Remarks remarks={listing.remarks} />}
      {listing?.total === 0 && (
        <Empty title={match ? 'Nothing matches' : 'No dead letters'}>
          {match ? `No dead letter holds “${match}”.` : `Nothing from ${consumer.name} is waiting to be mended.`}
        </Empty>
      )}
      {listing && listing.total > 0 && (
        <>
          <Figures listing={listing} queued={consumer.queued} searched={match !== undefined} />
          <Chart listing={listing} focus={focus} />
          <Groups listing={listing} focus={focus} onFocus={setFocus} />
          <Letters listing={listing} focus={focus} onOpen={setOpen} />
        </>
      )}
      {open === 'bulk' && (
        <Dialog kind="modal" title={`Redrive ${scope}`} onClose={close}>
          <Redrive consumer={consumer} selection={{ match, group: focus }} onSend={onSend} />
        </Dialog>
      )}
      {typeof open === 'object' && (
        <Dialog kind="drawer" title="Dead letter" onClose={close}>
          <Detail consumer={consumer} letter={open} onSend={onSend} />
        </Dialog>
      )}
    </>
  );
}

function Figures({ listing, queued, searched }: { listing: Listing; queued?: number; searched: boolean }): VNode {
  const times = listing.groups.flatMap(({ firstSeen, lastSeen }) => [firstSeen, lastSeen]).sort();
  const figures = {
    [searched ? 'Matches' : 'Dead letters']: number(listing.total),
    Oldest: <Ago time={times[0] as string} />,
    Newest: <Ago time={times.at(-1) as string} />,
    'In the source queue': number(queued),
  };
  return (
    <dl class="card figures">
      {Object.entries(figures).map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
