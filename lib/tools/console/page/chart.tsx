import type { VNode } from 'preact';
import type { Listing } from '../protocol.js';
import { counted, number } from './parts.js';

const COLOURS = 6;
const TICK_EVERY = 8;

/** The largest groups get a colour each, and the rest share the last. */
export function colourOf({ groups }: Listing, groupId: string): string {
  const rank = groups.findIndex(({ id }) => id === groupId);
  return `colour-${rank < 0 ? COLOURS : Math.min(rank + 1, COLOURS)}`;
}

function stepName(ms: number): string {
  const [amount, unit] = ms < 3_600_000 ? [ms / 60_000, 'minute'] : [ms / 3_600_000, 'hour'];
  return amount === 1 ? unit : counted(amount, unit);
}

export function Chart({ listing, focus }: { listing: Listing; focus: string | undefined }): VNode {
  const { start, stepMs, steps } = listing.timeline;
  const totals = Array.from({ length: steps }, (_, step) =>
    listing.groups.reduce((sum, { perStep }) => sum + (perStep[step] ?? 0), 0),
  );
  const top = 2 * Math.ceil(Math.max(...totals) / 2);
  const days = stepMs * steps > 86_400_000 ? ({ month: 'short', day: 'numeric' } as const) : {};
  const clock = new Intl.DateTimeFormat(undefined, { ...days, hour: '2-digit', minute: '2-digit' });
  return (
    <section class="card">
      <header>
        <h2>Over time</h2>
        <small>per {stepName(stepMs)}, local time</small>
      </header>
      <div class="chart" role="img" aria-label={`Dead letters per ${stepName(stepMs)}, at most ${Math.max(...totals)}`}>
        <div class="scale">
          <span>{number(top)}</span>
          <span>{number(top / 2)}</span>
          <span>0</span>
        </div>
        <div class="bars">
          {totals.map((total, step) => {
            const time = clock.format(start + step * stepMs);
            return (
              <div key={step} title={`${time}: ${counted(total, 'dead letter')}`}>
                {listing.groups
                  .filter(({ perStep }) => perStep[step])
                  .map(({ id, perStep }) => (
                    <i
                      key={id}
                      class={`${colourOf(listing, id)} ${focus && focus !== id ? 'faded' : ''}`}
                      style={{ height: `${(100 * (perStep[step] ?? 0)) / top}%` }}
                    />
                  ))}
                {step % TICK_EVERY === TICK_EVERY / 2 && <span>{time}</span>}
              </div>
            );
          })}
        </div>
      </div>
    </section>
  );
}
