import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Selection } from '../../operations/selection.js';
import type { ConsumerStatus, RedriveReport, RedriveRequest } from '../protocol.js';
import { useCall } from './api.js';
import { CallError, counted, Remarks, Working } from './parts.js';

interface Props {
  readonly consumer: ConsumerStatus;
  readonly selection: Selection;
  readonly body?: string;
  /** Called when the real redrive starts, and again with whether it moved anything. */
  readonly onSend: (moved: boolean) => void;
}

type Settings = Pick<RedriveRequest, 'to' | 'rate' | 'force' | 'outOfOrder'>;

/** A dry run, then the same redrive for real. Changing a setting repeats the dry run. */
export function Redrive({ consumer, selection, body, onSend }: Props): VNode {
  const preview = useCall<RedriveReport>('redrive');
  const real = useCall<RedriveReport>('redrive');
  const section = useRef<HTMLElement>(null);
  const [settings, setSettings] = useState<Settings>({});
  const request = { consumer: consumer.name, selection, body, ...settings };
  useLayoutEffect(() => void preview.run({ ...request, dryRun: true }), [settings]);
  useEffect(() => section.current?.scrollIntoView({ block: 'nearest' }), [preview.result, real.result]);

  async function send(): Promise<void> {
    // The button is about to go, and the focus would go with it.
    section.current?.focus();
    onSend(false);
    const report = await real.run({ ...request, selection: preview.result?.confirmed, dryRun: false });
    onSend(Boolean(report?.moving));
  }

  const started = real.busy || real.result || real.error;
  const shown = started ? real : preview;
  const { moving = 0, confirmed } = preview.result ?? {};
  return (
    <section ref={section} tabIndex={-1} class="stack">
      <div class="stack" aria-live="polite">
        <h3>{started ? 'Redrive' : 'Preview'}</h3>
        <Working on={shown} verb={started ? 'Redriving' : 'Checking'} />
        <CallError of={shown} />
        {!shown.busy && shown.result && <Remarks remarks={shown.result.remarks} />}
        {!shown.busy && shown.result?.remarks.length === 0 && <p class="remark">Nothing matches any more.</p>}
      </div>
      {!started && <Options fifo={consumer.fifo} onChange={(change) => setSettings({ ...settings, ...change })} />}
      <div class="actions">
        {real.busy && (
          <button type="button" onClick={real.stop}>
            Stop
          </button>
        )}
        {!started && (
          <button type="button" class="primary" disabled={preview.busy || moving === 0} onClick={send}>
            {preview.busy || !confirmed
              ? 'Redrive'
              : `Redrive ${counted(moving, 'message')}${confirmed.ids ? '' : ' and the hidden ones'}`}
          </button>
        )}
      </div>
    </section>
  );
}

function Options({ fifo, onChange }: { fifo: boolean; onChange: (change: Settings) => void }): VNode {
  return (
    <details>
      <summary>Options</summary>
      <div class="options">
        <label>
          Another destination
          <input
            placeholder="Queue name, URL or ARN"
            onChange={({ currentTarget }) => onChange({ to: currentTarget.value.trim() || undefined })}
          />
        </label>
        <label>
          Messages a second
          <input
            type="number"
            min="1"
            placeholder="No limit"
            onChange={({ currentTarget: { value } }) => onChange({ rate: value ? Number(value) : undefined })}
          />
        </label>
        <label class="check">
          <input type="checkbox" onChange={({ currentTarget }) => onChange({ force: currentTarget.checked })} />
          Also send what could be applied twice
        </label>
        {fifo && (
          <label class="check">
            <input type="checkbox" onChange={({ currentTarget }) => onChange({ outOfOrder: currentTarget.checked })} />
            Pass unselected messages of the same group
          </label>
        )}
      </div>
    </details>
  );
}
