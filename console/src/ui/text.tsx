// Whatever a client chose (a name, a header, a body) is shown through here. Preact writes it as
// text; this also reveals the characters that would hide or reorder what is around them.

const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+)/u;
const UNSEEN_IN_BLOCK = /((?:(?![\n\t]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/u;

function spell(run: string): string {
  const hex = (character: string) => (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return Array.from(run, (character) => `‹U+${hex(character).padStart(4, "0")}›`).join("");
}

/** For where only a string will do: a title, a label, an option. */
export function visible(text: string): string {
  return text
    .split(UNSEEN)
    .map((part, index) => (index % 2 ? spell(part) : part))
    .join("");
}

/** Cuts out the middle, since names tend to differ at their ends. */
export function shorten(text: string, length: number): string {
  const characters = Array.from(visible(text));
  if (characters.length <= length) return characters.join("");
  const half = Math.floor((length - 1) / 2);
  return [...characters.slice(0, half), "…", ...characters.slice(-half)].join("");
}

function marked(text: string, unseen: RegExp) {
  return text
    .split(unseen)
    .map((part, index) => (index % 2 ? <span class="unseen">{spell(part)}</span> : part));
}

export function Text({ value }: { value: string }) {
  return <bdi dir="ltr">{marked(value, UNSEEN)}</bdi>;
}

export function Code({ value }: { value: string }) {
  return (
    <code>
      <Text value={value} />
    </code>
  );
}

/** Keeps line breaks and tabs. It can be scrolled by keyboard. */
export function TextBlock({ value, label }: { value: string; label: string }) {
  return (
    <pre tabIndex={0} role="region" aria-label={label}>
      {marked(value, UNSEEN_IN_BLOCK)}
    </pre>
  );
}
