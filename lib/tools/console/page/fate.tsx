import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Fate } from '../../operations/trail.js';
import { useCall, useRepeat } from './api.js';
import { CallError } from './parts.js';
import { setParams } from './route.js';
import { Text } from './text.js';

const LOOK_EVERY_MS = 1000;

const LABELS: Readonly<Record<Fate['state'], readonly [text: string, tone: string]>> = {
  waiting: ['Waiting for the consumer…', ''],
  retrying: ['Being retried', 'warning'],
  applied: ['Applied', 'good'],
  duplicate: ['Dropped as a duplicate', 'good'],
  'failed-again': ['Failed again', 'danger'],
  unknown: ['Not known yet', 'warning'],
};

/** Follows a redriven message until it has been applied or is back in the DLQ. */
export function Followed({ consumer, id }: { consumer: string; id: string }): VNode {
  const fate = useCall<Fate | null>('fate');
  useRepeat(
    () => fate.busy || fate.result === null || fate.result?.isFinal || fate.run({ consumer, id }),
    LOOK_EVERY_MS,
  );
  const output = useRef<HTMLOutputElement>(null);
  useEffect(() => output.current?.scrollIntoView({ block: 'center' }), [fate.result?.state]);
  if (fate.result === null) return <p class="remark">The console does not follow it from here.</p>;

  const [label, tone] = LABELS[fate.result?.state ?? 'waiting'];
  const again = fate.result?.id;
  return (
    <>
      <output class={`remark ${tone}`} ref={output}>
        <b>{label}</b> <Text of={fate.result?.text ?? ''} />
      </output>
      <CallError of={fate} />
      {again && (
        <div class="actions">
          <button type="button" onClick={() => setParams({ open: again })}>
            Open the new dead letter
          </button>
        </div>
      )}
    </>
  );
}
