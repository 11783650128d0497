import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Failure as StoredFailure } from '../../../message/dead-letter.js';
import type { CommitState } from '../../operations/committed.js';
import { factsOf } from '../../operations/facts.js';
import type { DeadLetter } from '../../operations/letter.js';
import type { ConsumerStatus } from '../protocol.js';
import { useCall, useRepeat } from './api.js';
import { Failure } from './parts.js';
import { Redrive } from './redrive.js';

interface Props {
  readonly consumer: ConsumerStatus;
  readonly letter: DeadLetter;
  readonly onSend: () => void;
}

const STATES: Readonly<Record<CommitState, readonly [text: string, tone: string]>> = {
  committed: ['Committed', 'good'],
  'other-payload': ['Committed with another payload', 'warning'],
  'not-committed': ['Not committed', ''],
  unknown: ['Commit state unknown', ''],
};

export function Detail({ consumer, letter, onSend }: Props): VNode {
  const { failure } = letter;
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
        {factsOf(letter).map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <label class="body">
        <span>
          Body <small>{body === undefined ? 'edit it here to mend it' : 'edited'}</small>
        </span>
        <textarea
          spellcheck={false}
          readOnly={step === 'sending' || step === 'sent'}
          value={body ?? letter.body}
          onInput={({ currentTarget }) => {
            setBody(currentTarget.value);
            setStep('reading');
          }}
        />
      </label>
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
function Committed({ consumer, failure, sent }: { consumer: string; failure: StoredFailure; sent: boolean }): VNode {
  const check = useCall<CommitState>('commit-state');
  const [wasFree, setWasFree] = useState(false);
  useRepeat(async () => {
    const unsettled = check.result === undefined ? !check.error : sent && check.result === 'not-committed';
    if (!unsettled || check.busy) return;
    if ((await check.run({ consumer, ...failure.store })) === 'not-committed') setWasFree(true);
  }, 500);

  // A mended body has a fingerprint of its own.
  const state = sent && wasFree && check.result === 'other-payload' ? 'committed' : check.result;
  const [text, tone] =
    sent && state === 'not-committed' ? ['Waiting for the consumer…', ''] : STATES[state ?? 'unknown'];
  return check.error ? (
    <Failure of={check} />
  ) : (
    <output class={`pill ${tone}`}>{state === undefined ? 'Checking…' : text}</output>
  );
}
