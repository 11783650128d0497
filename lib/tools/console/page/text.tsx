import type { ComponentChild, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { INVISIBLE, indented, printable, RIGHT_TO_LEFT } from '../../operations/text.js';

const SET_APART = new RegExp(`(${RIGHT_TO_LEFT.source}|${INVISIBLE.source})`, 'u');
const SHOWN_AT_ONCE = 300_000;

/** Users' text, with all that is invisible spelled out and each right-to-left phrase set apart. */
export function Text({ of }: { of: string }): VNode {
  const pieces = of.split(SET_APART).map((piece, index): ComponentChild => {
    if (index % 2 === 0 || piece === '\n' || piece === '\t') return piece;
    const spelled = printable(piece);
    return spelled === piece ? <bdi key={index}>{piece}</bdi> : <mark key={index}>{spelled}</mark>;
  });
  return <>{pieces}</>;
}

/** A body or a stack, for reading. JSON is indented. */
export function Block({ text, label }: { text: string; label: string }): VNode {
  const [length, setLength] = useState(SHOWN_AT_ONCE);
  const whole = useMemo(() => indented(text), [text]);
  const shown = useMemo(() => <Text of={whole.slice(0, length)} />, [whole, length]);
  return (
    <section class="block" aria-label={label}>
      <pre>{shown}</pre>
      {whole.length > length && (
        <button type="button" onClick={() => setLength(4 * length)}>
          Show more of it
        </button>
      )}
    </section>
  );
}
