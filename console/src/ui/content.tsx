// The small pieces that pages are made of.

import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import type { Table } from "../api/types";
import { moment, NONE } from "../lib/format";
import { showValue } from "../lib/json";
import { Icon } from "./icon";
import { Code, Text } from "./text";

const MAX_CHIP_CHARACTERS = 120;

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

interface Parent {
  children: ComponentChildren;
}

export function Badge({ tone = "plain", children }: Parent & { tone?: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Notice({ tone, children }: Parent & { tone: Tone }) {
  const icon = tone === "good" ? "good" : tone === "warn" || tone === "bad" ? "alert" : "info";
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon name={icon} />
      <div>{children}</div>
    </div>
  );
}

export function Card(props: Parent & { title?: string; tone?: Tone; aside?: ComponentChildren }) {
  const id = useId();
  return (
    <section
      class={props.tone ? `card toned ${props.tone}` : "card"}
      aria-labelledby={props.title && id}
    >
      {props.title && (
        <header>
          <h2 id={id}>{props.title}</h2>
          {props.aside}
        </header>
      )}
      {props.children}
    </section>
  );
}

interface TileProps {
  label: string;
  value: string;
  note?: ComponentChildren;
  tone?: Tone;
  to?: string;
}

export function Tile({ label, value, note, tone, to }: TileProps) {
  const Tag = to ? "a" : "div";
  return (
    <Tag class={`tile ${tone ?? ""}`} href={to}>
      <span class="label">{label}</span> <strong>{value}</strong> <small>{note}</small>
    </Tag>
  );
}

/** Local time, with the exact time in UTC as its tooltip. */
export function Time({ at, precise }: { at: string | number | null | undefined; precise?: true }) {
  const date = new Date(at ?? NaN);
  if (Number.isNaN(date.getTime())) return <>{NONE}</>;
  return (
    <time dateTime={date.toISOString()} title={date.toISOString()}>
      {moment(date, precise)}
    </time>
  );
}

/** Terms and their values. One without a value is left out. */
export function Facts({ facts }: { facts: [string, ComponentChildren][] }) {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value != null && value !== false && value !== "")
        .map(([term, value]) => (
          <div key={term}>
            <dt>
              <Text value={term} />
            </dt>
            <dd>{typeof value === "string" ? <Text value={value} /> : value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function factsOf(table: Table | undefined): [string, ComponentChildren][] {
  return Object.entries(table ?? {}).map(([key, value]) => [
    key,
    <Code value={showValue(value)} />,
  ]);
}

/** A few keys and values, for a table's cell. A long value is folded. */
export function Chips({ table }: { table: Table | null | undefined }) {
  return (
    <span class="chips">
      {Object.entries(table ?? {}).map(([key, value]) => {
        if (value === null) return null;
        const text = showValue(value);
        if (text.length <= MAX_CHIP_CHARACTERS) return <Code key={key} value={`${key}: ${text}`} />;
        return (
          <details key={key}>
            <summary>
              <Code value={key} />
            </summary>
            <Code value={text} />
          </details>
        );
      })}
    </span>
  );
}
