// An editor for headers, arguments and policies: rows of a name and a value.

import { useEffect, useId, useRef, useState } from "preact/hooks";
import type { Table } from "../api/types";
import { isJson, parseJson } from "../lib/json";
import { Button } from "./button";
import { VERBATIM } from "./fields";
import type { Entries } from "./form";

/** A value is JSON if it reads as JSON, and otherwise text. */
export function readValue(text: string): unknown {
  return isJson(text) ? parseJson(text) : text;
}

function writeValue(value: unknown): string {
  return typeof value === "string" && !isJson(value) ? value : JSON.stringify(value);
}

export function readPairs(
  entries: Entries,
  read: (text: string, name: string) => unknown = readValue,
): Table {
  const values = entries.all("pair-value");
  const pairs = new Map<string, unknown>();
  entries.all("pair-name").forEach((name, index) => {
    if (pairs.has(name)) throw new Error(`"${name}" is given twice.`);
    pairs.set(name, read(values[index] ?? "", name));
  });
  return Object.fromEntries(pairs);
}

interface Props {
  legend: string;
  noun: string;
  hint: string;
  initial?: Table;
  /** Names to suggest, each with what it means. */
  suggestions?: [string, string][];
}

export function Pairs({ legend, noun, hint, initial = {}, suggestions = [] }: Props) {
  const [rows, setRows] = useState(() =>
    Object.entries(initial).map(([name, value], key) => ({ key, name, value: writeValue(value) })),
  );
  const nextKey = useRef(rows.length);
  const element = useRef<HTMLFieldSetElement>(null);
  const focusAfterChange = useRef<string | null>(null);
  const id = useId();

  useEffect(() => {
    if (!focusAfterChange.current) return;
    element.current?.querySelector<HTMLElement>(focusAfterChange.current)?.focus();
  }, [rows]);

  function add() {
    focusAfterChange.current = ".pair:last-of-type input";
    setRows([...rows, { key: nextKey.current++, name: "", value: "" }]);
  }

  function remove(key: number) {
    focusAfterChange.current = ":scope > button";
    setRows(rows.filter((row) => row.key !== key));
  }

  return (
    <fieldset ref={element}>
      <legend>{legend}</legend>
      {rows.map(({ key, name, value }) => (
        <div class="pair" key={key}>
          <input
            {...VERBATIM}
            name="pair-name"
            aria-label={`Name of the ${noun}`}
            placeholder="Name"
            list={id}
            required
            defaultValue={name}
          />
          <input
            {...VERBATIM}
            name="pair-value"
            aria-label={`Value of the ${noun}`}
            placeholder="Value"
            defaultValue={value}
          />
          <Button icon="close" look="quiet" label={`Remove ${noun}`} onClick={() => remove(key)} />
        </div>
      ))}
      {rows.length > 0 && <small>{hint}</small>}
      <Button icon="plus" onClick={add}>
        Add {noun}
      </Button>
      <datalist id={id}>
        {suggestions.map(([name, meaning]) => (
          <option key={name} value={name} label={meaning} />
        ))}
      </datalist>
    </fieldset>
  );
}
