import type { ComponentChildren, TargetedSubmitEvent } from "preact";
import { useState } from "preact/hooks";
import { asApiError } from "../api/client";
import { Notice } from "./content";
import { closeDialogs, Dialog } from "./dialog";
import { Text } from "./text";
import { toast, type Toast } from "./toast";

/** What was entered, by the fields' names. */
export class Entries {
  constructor(private readonly data: FormData) {}

  text(name: string): string {
    return this.all(name)[0] ?? "";
  }

  all(name: string): string[] {
    return this.data.getAll(name).filter((value) => typeof value === "string");
  }

  has(name: string): boolean {
    return this.data.has(name);
  }
}

/** Runs a form's act once at a time, and keeps its failure to show. */
export function useSubmit(act: (entries: Entries) => Promise<void>) {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<string>();

  function onSubmit(event: TargetedSubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    act(new Entries(new FormData(event.currentTarget)))
      .catch((cause: unknown) => setError(asApiError(cause).message))
      .finally(() => setBusy(false));
  }

  const failure = error && (
    <Notice tone="bad">
      <Text value={error} />
    </Notice>
  );
  return { onSubmit, isBusy, failure };
}

interface Props {
  title: string;
  /** The button's text. */
  verb: string;
  destroys?: true;
  /** Resolves to what to tell the operator. */
  act: (entries: Entries) => Promise<Toast | string>;
  children: ComponentChildren;
}

export function FormDialog({ title, verb, destroys, act, children }: Props) {
  const { onSubmit, isBusy, failure } = useSubmit(async (entries) => {
    toast(await act(entries));
    closeDialogs();
  });
  return (
    <Dialog title={title}>
      {(close) => (
        <form onSubmit={onSubmit}>
          <div class="dialog-body">{children}</div>
          <footer>
            {failure}
            <button type="button" class="button cancel" onClick={close}>
              Cancel
            </button>
            <button class={`button primary ${destroys ? "danger" : ""}`} aria-disabled={isBusy}>
              {verb}
            </button>
          </footer>
        </form>
      )}
    </Dialog>
  );
}
