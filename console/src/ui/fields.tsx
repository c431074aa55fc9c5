// Fields keep their own values, which a form reads when it is submitted.

import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import { ONCE, useResource } from "../api/resource";
import { useHosts, useOneHost } from "../api/shared";
import type { Named, Paged } from "../api/types";
import { useScope } from "../lib/route";
import { visible } from "./text";

interface FieldProps {
  label: string;
  name: string;
  hint?: string;
  initial?: string;
  required?: true;
}

export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;

interface Wiring {
  id: string;
  name: string;
  required?: boolean;
  "aria-describedby"?: string;
}

function Labelled(props: FieldProps & { children: (wiring: Wiring) => ComponentChildren }) {
  const { label, name, hint, required } = props;
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {props.children({ id, name, required, "aria-describedby": hint && `${id}-hint` })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Field(props: FieldProps & { autocomplete?: string }) {
  return (
    <Labelled {...props}>
      {(wiring) => (
        <input
          {...wiring}
          {...VERBATIM}
          autocomplete={props.autocomplete ?? "off"}
          defaultValue={props.initial}
        />
      )}
    </Labelled>
  );
}

export function PasswordField(props: FieldProps & { which: "current" | "new" }) {
  return (
    <Labelled {...props}>
      {(wiring) => <input {...wiring} type="password" autocomplete={`${props.which}-password`} />}
    </Labelled>
  );
}

export function NumberField(props: FieldProps) {
  return (
    <Labelled {...props}>
      {(wiring) => <input {...wiring} type="number" defaultValue={props.initial} />}
    </Labelled>
  );
}

export function TextArea(props: FieldProps) {
  return (
    <Labelled {...props}>{(wiring) => <textarea {...wiring} {...VERBATIM} rows={5} />}</Labelled>
  );
}

export function Select(props: FieldProps & { options: string[] }) {
  const [chosen, choose] = useState<string>();
  return (
    <Labelled {...props}>
      {(wiring) => (
        <select
          {...wiring}
          value={chosen ?? props.initial ?? props.options[0]}
          onChange={(event) => choose(event.currentTarget.value)}
        >
          {props.options.map((option) => (
            <option key={option} value={option}>
              {visible(option)}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

export function HostField() {
  const initial = useOneHost(useScope());
  return <Select label="Virtual host" name="vhost" options={useHosts()} initial={initial} />;
}

export function Check(props: Omit<FieldProps, "initial"> & { value?: string; initial?: boolean }) {
  const { label, hint, name, value, initial } = props;
  return (
    <label class="check-field">
      <input type="checkbox" name={name} value={value ?? "on"} defaultChecked={initial} />
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

/** The name of a queue or an exchange, with suggestions from the broker. */
export function NameField(props: FieldProps & { of: "queues" | "exchanges"; vhost: string }) {
  const [typed, setTyped] = useState("");
  const query = { page: 1, page_size: 20, name: typed, columns: "name" };
  const matches = useResource<Paged<Named>>([props.of, props.vhost], query, ONCE).data?.items ?? [];
  return (
    <Labelled {...props}>
      {(wiring) => (
        <>
          <input
            {...wiring}
            {...VERBATIM}
            list={`${wiring.id}-names`}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
          <datalist id={`${wiring.id}-names`}>
            {matches.map(({ name }) => (
              <option key={name} value={name} />
            ))}
          </datalist>
        </>
      )}
    </Labelled>
  );
}
