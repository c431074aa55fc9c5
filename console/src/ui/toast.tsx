import { asApiError } from "../api/client";
import { Store, useStore } from "../lib/store";
import { Button } from "./button";
import { Icon } from "./icon";
import { Text } from "./text";

const SHOWN_MS = 6000;

export interface Toast {
  text: string;
  /** Then it stays until it is dismissed. */
  needsAttention?: boolean;
}

const current = new Store<Toast | null>(null);

export function toast(news: Toast | string): void {
  const shown = typeof news === "string" ? { text: news } : news;
  current.value = shown;
  if (shown.needsAttention) return;
  setTimeout(() => {
    if (current.value === shown) current.value = null;
  }, SHOWN_MS);
}

/** For an act that has no dialog to show its failure in. */
export function attempt(act: Promise<unknown>, done?: string): void {
  act.then(
    () => done && toast(done),
    (error: unknown) => toast({ text: asApiError(error).message, needsAttention: true }),
  );
}

export function Toasts() {
  const shown = useStore(current);
  return (
    <div class="toasts" role="status">
      {shown && (
        <div class={`toast ${shown.needsAttention ? "warn" : "good"}`}>
          <Icon name={shown.needsAttention ? "alert" : "good"} />
          <Text value={shown.text} />
          <Button
            icon="close"
            look="quiet"
            label="Dismiss"
            onClick={() => (current.value = null)}
          />
        </div>
      )}
    </div>
  );
}
