import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { useAlerts, useHosts } from "../api/shared";
import { amend, useScope } from "../lib/route";
import { Text, visible } from "./text";

interface Props {
  title: string;
  /** The list that this page is an entry of. */
  parent?: { title: string; to: string };
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, parent, about, actions, children }: Props) {
  // The count shows in the browser's tab.
  const alerts = useAlerts().data?.active.length;
  useEffect(() => {
    document.title = `${alerts ? `(${alerts}) ` : ""}${visible(title)} · Waybill`;
  }, [title, alerts]);

  return (
    <>
      <header class="page-head">
        <div>
          {parent && (
            <a class="parent" href={parent.to}>
              {parent.title}
            </a>
          )}
          <h1 tabIndex={-1}>
            <Text value={title} />
          </h1>
          {about && <p class="about">{about}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </header>
      {children}
    </>
  );
}

export function focusHeading(): void {
  document.querySelector("h1")?.focus({ preventScroll: true });
}

export function HostSelector(props: {
  value: string | undefined;
  onChange: (vhost: string) => void;
  offersAll?: true;
}) {
  const hosts = new Set([...useHosts(), ...(props.value ? [props.value] : [])]);
  return (
    <label class="host-selector">
      <span>Virtual host</span>
      <select
        value={props.value ?? ""}
        onChange={(event) => props.onChange(event.currentTarget.value)}
      >
        {props.offersAll && <option value="">All</option>}
        {[...hosts].map((name) => (
          <option key={name} value={name}>
            {visible(name)}
          </option>
        ))}
      </select>
    </label>
  );
}

/** Narrows this list, and the lists that are opened after it. */
export function ScopeSelector() {
  return (
    <HostSelector offersAll value={useScope()} onChange={(vhost) => amend({ vhost, page: null })} />
  );
}
