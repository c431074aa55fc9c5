// Native modal dialogs. They live outside the page, so a poll that redraws it cannot close one.

import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext, useEffect, useId, useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "../lib/store";
import { Button } from "./button";
import { focusHeading } from "./page";

const stack = new Store<{ key: number; dialog: VNode }[]>([]);
const KeyContext = createContext(0);
let lastKey = 0;

export function openDialog(dialog: VNode): void {
  stack.value = [...stack.value, { key: ++lastKey, dialog }];
}

/** The browser gives the focus back to what opened each. */
export function closeDialogs(): void {
  [...document.querySelectorAll("dialog")].reverse().forEach((dialog) => dialog.close());
}

export function Dialogs() {
  useEffect(() => {
    addEventListener("hashchange", closeDialogs);
    return () => {
      removeEventListener("hashchange", closeDialogs);
      stack.value = [];
    };
  }, []);
  return (
    <>
      {useStore(stack).map(({ key, dialog }) => (
        <KeyContext.Provider key={key} value={key}>
          {dialog}
        </KeyContext.Provider>
      ))}
    </>
  );
}

interface Props {
  title: string;
  look?: "sheet" | "finder";
  children: (close: () => void) => ComponentChildren;
}

export function Dialog({ title, look, children }: Props) {
  const key = useContext(KeyContext);
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();
  const close = () => element.current?.close();

  useLayoutEffect(() => {
    element.current?.showModal();
    // The first field, or else the safe way out.
    element.current?.querySelector<HTMLElement>("input, select, textarea, .cancel")?.focus();
  }, []);

  function onClose() {
    stack.value = stack.value.filter((entry) => entry.key !== key);
    if (document.activeElement === document.body) focusHeading();
  }

  return (
    <dialog ref={element} class={look} aria-labelledby={id} onClose={onClose}>
      <header>
        <h2 id={id}>{title}</h2>
        <Button icon="close" look="quiet" label="Close" onClick={close} />
      </header>
      {children(close)}
    </dialog>
  );
}
