import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Remark } from '../../operations/tally.js';
import type { CallState } from './api.js';

const AGO = new Intl.RelativeTimeFormat('en', { style: 'narrow' });
const UNITS = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
] as const;

export function number(count: number | undefined): string {
  return count?.toLocaleString('en') ?? '–';
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function Ago({ time }: { time: string }): VNode {
  const age = Date.now() - Date.parse(time);
  const [unit, ms] = UNITS.find(([, length]) => age >= length) ?? [];
  return (
    <time dateTime={time} title={time}>
      {unit && ms ? AGO.format(-Math.floor(age / ms), unit) : 'just now'}
    </time>
  );
}

export function Remarks({ remarks }: { remarks: readonly Remark[] }): VNode {
  return (
    <>
      {remarks.map(({ text, incomplete }) => (
        <p key={text} class={incomplete ? 'remark warning' : 'remark'}>
          {text}
        </p>
      ))}
    </>
  );
}

export function CallError({ of }: { of: CallState<unknown> }): VNode | null {
  if (!of.error) return null;
  return (
    <p role="alert" class="remark danger">
      {of.error}
    </p>
  );
}

export function Working({ on, verb }: { on: CallState<unknown>; verb: string }): VNode | null {
  if (!on.busy) return null;
  const { read, depth } = on.progress ?? {};
  return (
    <div class="working">
      {depth ? <progress aria-label={verb} value={read} max={depth} /> : <progress aria-label={verb} />}
      {depth ? `${verb} ${number(read)} of about ${number(depth)}` : `${verb}…`}
    </div>
  );
}

export function Empty({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <div class="card empty">
      <span aria-hidden="true">✓</span>
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

interface DialogProps {
  readonly title: string;
  readonly kind: 'drawer' | 'modal';
  readonly onClose: () => void;
  readonly children: ComponentChildren;
}

/** The browser's own dialog holds the focus, closes on Escape and gives the focus back. */
export function Dialog({ title, kind, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class={kind} aria-label={title} onClose={onClose}>
      <header>
        <h2>{title}</h2>
        <button type="button" class="quiet" onClick={() => dialog.current?.close()}>
          Close <kbd>Esc</kbd>
        </button>
      </header>
      {children}
    </dialog>
  );
}
