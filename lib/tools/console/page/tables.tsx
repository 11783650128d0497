import type { VNode } from 'preact';
import type { ListedLetter, Listing } from '../protocol.js';
import { colourOf } from './chart.js';
import { Ago, number } from './parts.js';

const PREVIEW_LENGTH = 200;

interface Props {
  readonly listing: Listing;
  /** The id of the group that the operator has picked. */
  readonly focus: string | undefined;
}

export function Groups({ listing, focus, onFocus }: Props & { onFocus: (id: string | undefined) => void }): VNode {
  return (
    <section class="card" aria-label="Failure groups">
      <header>
        <h2>Why they failed</h2>
        <small>pick a group to narrow the list and the redrive</small>
      </header>
      <div class="rows groups">
        {listing.groups.map(({ id, reason, pattern, example, count, firstSeen, lastSeen }) => (
          <button
            key={id}
            type="button"
            class={colourOf(listing, id)}
            aria-pressed={id === focus}
            onClick={() => onFocus(id === focus ? undefined : id)}
          >
            <span class="reason">{reason}</span>
            <span title={example.error}>{count === 1 ? example.error : pattern}</span>
            <small>
              <Ago time={firstSeen} /> – <Ago time={lastSeen} />
            </small>
            <span class="share">
              <span class="fill" style={{ width: `${(100 * count) / listing.total}%` }} />
            </span>
            <b>{number(count)}</b>
          </button>
        ))}
      </div>
    </section>
  );
}

export function Letters({ listing, focus, onOpen }: Props & { onOpen: (letter: ListedLetter) => void }): VNode {
  const letters = listing.letters.filter(({ group }) => focus === undefined || group === focus);
  const total = listing.groups.find(({ id }) => id === focus)?.count ?? listing.total;
  return (
    <section class="card" aria-label="Messages">
      <header>
        <h2>Messages</h2>
        <small>
          {letters.length < total
            ? `${number(letters.length)} of ${number(total)}; search finds the rest`
            : 'newest first'}
        </small>
      </header>
      <div class="rows letters">
        {letters.map((letter) => (
          <button key={letter.id} type="button" class={colourOf(listing, letter.group)} onClick={() => onOpen(letter)}>
            <span class="reason">{letter.reason}</span>
            <code class="key">{letter.failure?.key ?? letter.id}</code>
            <code>{letter.body.slice(0, PREVIEW_LENGTH)}</code>
            <small>
              <Ago time={letter.sentAt} />
            </small>
          </button>
        ))}
      </div>
    </section>
  );
}

/** Up and down move through a list's rows, as Tab does. */
export function moveFocus(event: KeyboardEvent): void {
  const row = document.activeElement;
  if (!row?.parentElement?.classList.contains('rows')) return;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}
