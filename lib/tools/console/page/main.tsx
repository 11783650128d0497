import { render, type VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Overview } from '../protocol.js';
import { useCall, useRepeat } from './api.js';
import { ConsumerPage } from './dead-letters.js';
import type { PageProps } from './page-props.js';
import { CallError, Empty, Working } from './parts.js';
import { HalfPage, OutboxPage, ScheduledPage } from './pending.js';
import { hashOf, useRoute } from './route.js';
import { Sidebar } from './sidebar.js';
import { StatusPage } from './status.js';

const OVERVIEW_EVERY_MS = 3000;

/** By the first part of the address. A new page needs a line here, and a way to it in the sidebar. */
const PAGES = new Map<string, (props: PageProps) => VNode>([
  ['consumer', ConsumerPage],
  ['status', StatusPage],
  ['outbox', OutboxPage],
  ['scheduled', ScheduledPage],
  ['half', HalfPage],
]);

function NoSuchPage(): VNode {
  return <Empty title="No such page">Pick one from the list.</Empty>;
}

function App(): VNode {
  const overview = useCall<Overview>('overview');
  const route = useRoute();
  useRepeat(() => overview.busy || overview.run(), OVERVIEW_EVERY_MS);

  useEffect(() => {
    if (route.page || !overview.result) return;
    const [worst] = overview.result.consumers.toSorted((a, b) => (b.dead ?? 0) - (a.dead ?? 0));
    location.replace(hashOf(worst ? { page: 'consumer', name: worst.name } : { page: 'outbox' }));
  }, [overview.result, route]);

  const Page = PAGES.get(route.page) ?? NoSuchPage;
  return (
    <>
      <Sidebar overview={overview.result} route={route} />
      <main>
        <CallError of={overview} />
        {!overview.result && !overview.error && <Working verb="Connecting" />}
        {overview.result && route.page && (
          <Page key={route.name} route={route} overview={overview.result} onChange={() => overview.run()} />
        )}
      </main>
    </>
  );
}

render(<App />, document.body);
