import { useEffect, useRef, useState } from "preact/hooks";
import { Icon } from "./icon";

const TYPING_PAUSE_MS = 200;

interface Props {
  label: string;
  placeholder?: string;
  value: string;
  onSearch: (text: string) => void;
  /** For a search that is costly, or makes no sense until it is whole. */
  waitsForEnter?: true;
}

export function Search({ label, placeholder, value, onSearch, waitsForEnter }: Props) {
  const [text, setText] = useState(value);
  const timer = useRef<number | undefined>(undefined);
  const sent = useRef(value);

  // Follows a change from elsewhere, but not its own echo, which would undo newer typing.
  useEffect(() => {
    if (value !== sent.current) setText((sent.current = value));
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);

  function search(wanted: string, delayMs: number) {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => onSearch((sent.current = wanted)), delayMs);
  }

  return (
    <form
      class="search"
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        search(text, 0);
      }}
    >
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={placeholder ?? label}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
        value={text}
        onInput={({ currentTarget: { value: typed } }) => {
          setText(typed);
          if (!waitsForEnter || !typed) search(typed, TYPING_PAUSE_MS);
        }}
      />
      {waitsForEnter && <button class="button">Find</button>}
    </form>
  );
}
