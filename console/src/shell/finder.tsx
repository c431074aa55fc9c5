// One box that leads to a page, a queue or a message's trace.

import type { TargetedKeyboardEvent } from "preact";
import { useState } from "preact/hooks";
import { ONCE, useResource } from "../api/resource";
import { useOneHost } from "../api/shared";
import type { Named, Paged } from "../api/types";
import { go, href, useScope } from "../lib/route";
import { closeDialogs, Dialog, openDialog } from "../ui/dialog";
import { VERBATIM } from "../ui/fields";
import { Icon, type IconName } from "../ui/icon";
import { queueHref, traceHref } from "../ui/links";
import { Text } from "../ui/text";
import { SECTIONS } from "./sections";

interface Result {
  icon: IconName;
  text: string;
  note: string;
  to: string;
}

function useResults(text: string): Result[] {
  const vhost = useOneHost(useScope());
  const query = { page: 1, page_size: 8, name: text, columns: "vhost,name" };
  const queues = useResource<Paged<Named>>(text ? ["queues"] : null, query, ONCE).data?.items ?? [];
  const matches = (name: string) => name.toLowerCase().includes(text.toLowerCase());
  const results: Result[] = [];
  for (const { icon, title, path } of SECTIONS.filter(({ title }) => matches(title))) {
    results.push({ icon, text: title, note: "Page", to: href([path]) });
  }
  for (const queue of queues.filter(({ name }) => matches(name))) {
    const note = `Queue in ${queue.vhost}`;
    results.push({ icon: "queue", text: queue.name, note, to: queueHref(queue) });
  }
  if (text) {
    results.push({ icon: "trace", text, note: `Trace in ${vhost}`, to: traceHref(vhost, text) });
  }
  return results;
}

function Finder() {
  const [text, setText] = useState("");
  const [position, setPosition] = useState(0);
  const results = useResults(text.trim());
  const active = Math.min(position, results.length - 1);

  function choose(result: Result | undefined) {
    closeDialogs();
    if (result) go(result.to);
  }

  function onKeyDown(event: TargetedKeyboardEvent<HTMLInputElement>) {
    const step = { ArrowDown: 1, ArrowUp: results.length - 1 }[event.key];
    if (step !== undefined) setPosition((active + step) % results.length);
    else if (event.key === "Enter") choose(results[active]);
    else return;
    event.preventDefault();
  }

  return (
    <Dialog title="Find" look="finder">
      {() => (
        <div class="dialog-body">
          <input
            {...VERBATIM}
            role="combobox"
            aria-label="A page, a queue or a message id"
            placeholder="A page, a queue or a message id"
            aria-expanded="true"
            aria-controls="results"
            aria-activedescendant={`result-${active}`}
            onKeyDown={onKeyDown}
            onInput={(event) => {
              setText(event.currentTarget.value);
              setPosition(0);
            }}
          />
          <ul id="results" role="listbox" aria-label="Results">
            {results.map((result, index) => (
              <li
                key={result.to}
                id={`result-${index}`}
                role="option"
                aria-selected={index === active}
                onClick={() => choose(result)}
              >
                <Icon name={result.icon} />
                <Text value={result.text} />
                <small>
                  <Text value={result.note} />
                </small>
              </li>
            ))}
          </ul>
        </div>
      )}
    </Dialog>
  );
}

export function openFinder(): void {
  openDialog(<Finder />);
}
