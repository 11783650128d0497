import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';

interface Props {
  /** What the view is narrowed to. */
  readonly value: string | undefined;
  readonly placeholder: string;
  /** For a text that may really begin or end with a space. */
  readonly keepsSpaces?: boolean;
  readonly onSearch: (text: string | undefined) => void;
}

/** `/` goes to it. Emptying it ends the search, so the box never says less than the view does. */
export function Search({ value = '', placeholder, keepsSpaces, onSearch }: Props): VNode {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (input.current) input.current.value = value;
  }, [value]);
  useEffect(() => {
    function onKey(event: KeyboardEvent): void {
      if (event.key !== '/' || document.activeElement?.matches('input, dialog *')) return;
      event.preventDefault();
      input.current?.focus();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);

  return (
    <form
      class="search"
      onSubmit={(event) => {
        event.preventDefault();
        const text = input.current?.value;
        onSearch((keepsSpaces ? text : text?.trim()) || undefined);
      }}
    >
      <input
        ref={input}
        type="search"
        aria-label="Search"
        placeholder={placeholder}
        onInput={({ currentTarget }) => currentTarget.value === '' && onSearch(undefined)}
      />
      <kbd>/</kbd>
    </form>
  );
}
