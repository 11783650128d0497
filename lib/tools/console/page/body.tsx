import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { indented, printable } from '../../operations/text.js';
import type { OpenedLetter } from '../protocol.js';
import { useCall } from './api.js';
import { CallError, Working } from './parts.js';
import { Block } from './text.js';

interface Props {
  readonly consumer: string;
  readonly letter: OpenedLetter;
  /** Undefined until somebody types: a text area rewrites line breaks, and an untouched body must go as it came. */
  readonly edited: string | undefined;
  readonly isLocked: boolean;
  readonly onEdit: (body: string | undefined) => void;
}

export function Body({ consumer, letter: { body, pointer }, edited, isLocked, onEdit }: Props): VNode {
  const payload = useCall<string>('payload');
  const [isEditing, setEditing] = useState(edited !== undefined);
  // An edit replaces the payload, so the pointer itself is never open to one.
  const showsPointer = pointer !== undefined && payload.result === undefined && edited === undefined;
  const title = pointer && !showsPointer ? 'Payload' : 'Body';
  const text = edited ?? payload.result ?? body;
  // Within JSON's strings, an escape means the same as the character, and can be seen.
  const layOut = (): void =>
    onEdit(
      indented(text.replace(/^\uFEFF/, ''))
        .split('\n')
        .map(printable)
        .join('\n'),
    );
  return (
    <section class="stack">
      <div class="heading">
        <h3>
          {title} <small>{showsPointer ? 'it points to a payload in S3' : edited !== undefined && 'edited'}</small>
        </h3>
        {showsPointer && (
          <button type="button" disabled={payload.busy} onClick={() => payload.run({ consumer, ...pointer })}>
            Show the payload
          </button>
        )}
        {!isLocked && edited !== undefined && (
          <button type="button" onClick={() => onEdit(undefined)}>
            Undo the edit
          </button>
        )}
        {!isLocked && isEditing && indented(text) !== text && (
          <button type="button" onClick={layOut}>
            Indent
          </button>
        )}
        {!isLocked && !showsPointer && (
          <button type="button" onClick={() => setEditing(!isEditing)}>
            {isEditing ? 'View' : 'Edit'}
          </button>
        )}
      </div>
      {isEditing && !isLocked && !showsPointer ? (
        <textarea
          aria-label={title}
          spellcheck={false}
          value={text}
          onInput={({ currentTarget }) => onEdit(currentTarget.value)}
        />
      ) : (
        <Block label={title} text={text} />
      )}
      {payload.busy ? <Working verb="Downloading" /> : <CallError of={payload} />}
    </section>
  );
}
