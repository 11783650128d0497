import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Failure } from '../../../message/dead-letter.js';
import type { Commit, CommitState } from '../../operations/committed.js';
import type { ConsumerStatus, ListedLetter } from '../protocol.js';
import { useCall, useRepeat } from './api.js';
import { CallError, Working } from './parts.js';
import { Redrive } from './redrive.js';
import { Steps } from './steps.js';

interface Props {
  readonly consumer: ConsumerStatus;
  readonly letter: ListedLetter;
  readonly onSend: () => void;
}

const STATES: Readonly<Record<CommitState, readonly [text: string, tone: string]>> = {
  committed: ['Committed', 'good'],
  'other-payload': ['Committed with another', 'warning'],
  'not-committed': ['Not committed', ''],
  unknown: ['Commit state unknown', ''],
};

export function Detail({ consumer, letter, onSend }: Props): VNode {
  const { failure, pointer } = letter;
  const payload = useCall<string>('payload');
  const live = useCall<Commit>('commit');
  const place = failure && { consumer: consumer.name, ...failure.store };
  useEffect(() => void (place && live.run(place)), []);
  // An edit replaces the payload, so the pointer itself is never open to one.
  const showsPointer = pointer !== undefined && payload.result === undefined;
  // Undefined until somebody types: a text area rewrites line breaks, and an untouched body must go as it came.
  const [body, setBody] = useState<string>();
  const [step, setStep] = useState<'reading' | 'previewing' | 'sending' | 'sent'>('reading');
  return (
    <>
      <div class="cause">
        <div>
          <b>{letter.reason}</b>
          {failure && <Committed consumer={consumer.name} failure={failure} sent={step === 'sent'} />}
        </div>
        <p>{letter.error}</p>
      </div>
      <dl class="facts">
        {letter.facts.map(({ label, value }) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <Steps
        steps={live.result?.steps ?? failure?.steps ?? []}
        place={live.result?.steps && place}
        onSettled={() => live.run(place)}
      />
      {failure?.stack && <pre>{failure.stack}</pre>}
      <label class="body">
        <span>
          {pointer && !showsPointer ? 'Payload' : 'Body'}{' '}
          <small>
            {showsPointer ? 'it points to a payload in S3' : body === undefined ? 'edit it here to mend it' : 'edited'}
          </small>
        </span>
        <textarea
          spellcheck={false}
          readOnly={showsPointer || step === 'sending' || step === 'sent'}
          value={body ?? payload.result ?? letter.body}
          onInput={({ currentTarget }) => {
            setBody(currentTarget.value);
            setStep('reading');
          }}
        />
      </label>
      <Working on={payload} verb="Downloading" />
      <CallError of={payload} />
      {showsPointer && (
        <div class="actions">
          <button
            type="button"
            disabled={payload.busy}
            onClick={() => payload.run({ consumer: consumer.name, ...pointer })}
          >
            Show the payload
          </button>
        </div>
      )}
      {step === 'reading' ? (
        <div class="actions">
          <button type="button" class="primary" onClick={() => setStep('previewing')}>
            Preview redrive
          </button>
        </div>
      ) : (
        <Redrive
          consumer={consumer}
          selection={{ ids: [letter.id] }}
          body={body}
          onSend={(moved) => {
            setStep(moved ? 'sent' : 'sending');
            onSend();
          }}
        />
      )}
    </>
  );
}

/** Watches the store after a redrive, until the consumer has taken the key. */
function Committed({ consumer, failure, sent }: { consumer: string; failure: Failure; sent: boolean }): VNode {
  const check = useCall<Commit>('commit');
  const [wasFree, setWasFree] = useState(false);
  useRepeat(async () => {
    const unsettled = check.result === undefined ? !check.error : sent && check.result?.state === 'not-committed';
    if (!unsettled || check.busy) return;
    if ((await check.run({ consumer, ...failure.store }))?.state === 'not-committed') setWasFree(true);
  }, 500);

  // A mended body has a fingerprint of its own.
  const state = sent && wasFree && check.result?.state === 'other-payload' ? 'committed' : check.result?.state;
  const differences = state === 'other-payload' ? ` ${check.result?.differences?.join(' and ')}` : '';
  const [text, tone] =
    sent && state === 'not-committed' ? ['Waiting for the consumer…', ''] : STATES[state ?? 'unknown'];
  return check.error ? (
    <CallError of={check} />
  ) : (
    <output class={`pill ${tone}`}>{state === undefined ? 'Checking…' : text + differences}</output>
  );
}
