import { render, type VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Overview, PendingListing } from '../protocol.js';
import { useCall, useRepeat } from './api.js';
import { DeadLetters } from './dead-letters.js';
import { CallError, number } from './parts.js';
import { PendingItems } from './pending.js';

const DEPTHS_EVERY_MS = 5000;

function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener('hashchange', () => setHash(location.hash)), []);
  return hash;
}

interface LinkProps {
  readonly hash: string;
  readonly current: string | undefined;
  readonly name: string;
  readonly detail: string;
  readonly count: number | undefined;
}

function Link({ hash, current, name, detail, count }: LinkProps): VNode {
  return (
    <a href={hash} aria-current={hash === current ? 'page' : undefined}>
      <span>
        {name}
        <small>{detail}</small>
      </span>
      <b class={count ? 'count alarm' : 'count'}>{number(count)}</b>
    </a>
  );
}

const hashOf = (consumer: { name: string }): string => `#consumer/${encodeURIComponent(consumer.name)}`;

function App(): VNode {
  const overview = useCall<Overview>('overview');
  const pending = useCall<PendingListing>('pending');
  const hash = useHash();
  useRepeat(() => overview.busy || overview.run(), DEPTHS_EVERY_MS);
  useEffect(() => void pending.run(), []);

  const consumers = overview.result?.consumers ?? [];
  useEffect(() => {
    if (hash || !overview.result) return;
    const [worst] = consumers.toSorted((a, b) => (b.dead ?? 0) - (a.dead ?? 0));
    location.replace(worst ? hashOf(worst) : '#outbox');
  }, [overview.result, hash]);

  const consumer = consumers.find((candidate) => hashOf(candidate) === hash);
  const countOf = (state: string): number | undefined =>
    pending.result?.items.filter((item) => item.state === state).length;
  return (
    <>
      <nav aria-label="Queues and stores">
        <div class="brand">
          <img src="icon.svg" alt="" />
          sqs-once
        </div>
        <h2>Dead letters</h2>
        {consumers.map((status) => (
          <Link
            key={status.name}
            hash={hashOf(status)}
            current={hash}
            name={status.name}
            detail={status.error ? 'unreachable' : `${status.fifo ? 'FIFO · ' : ''}${number(status.queued)} queued`}
            count={status.dead}
          />
        ))}
        <h2>Store</h2>
        <Link hash="#outbox" current={hash} name="Outbox" detail="unsent" count={countOf('unsent')} />
        <Link hash="#half" current={hash} name="Half messages" detail="parked" count={countOf('parked')} />
        <footer>{overview.result?.where}</footer>
      </nav>
      <main>
        <CallError of={overview} />
        {consumer && <DeadLetters key={consumer.name} consumer={consumer} onChange={() => overview.run()} />}
        {(hash === '#outbox' || hash === '#half') && (
          <PendingItems key={hash} half={hash === '#half'} listing={pending} refresh={() => pending.run()} />
        )}
      </main>
    </>
  );
}

render(<App />, document.body);
