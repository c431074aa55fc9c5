import { useEffect, useState } from "preact/hooks";
import type { Query } from "../lib/route";
import { useStore } from "../lib/store";
import { apiUrl, asApiError, read, revision, type ApiError, type Path } from "./client";

export const POLL_MS = 5000;

/** For what is costly, or must hold still while somebody works on it. */
export const ONCE = null;

/** A busy broker is asked less often: the pause is this many times as long as its answer took. */
const PAUSE_FACTOR = 10;
const MAX_PAUSE_MS = 30_000;

export interface Resource<T> {
  /** The last good answer. It stays while the next one loads, and while the broker is down. */
  data?: T;
  error?: ApiError;
  /** Whether these answer an earlier question, such as the previous filter. */
  isStale: boolean;
}

/** Fetches while the component is mounted and the tab is visible. A null path fetches nothing. */
export function useResource<T>(
  path: Path | null,
  query: Query = {},
  everyMs: number | null = POLL_MS,
): Resource<T> {
  const url = path && apiUrl(path, query);
  const [state, setState] = useState<{ url?: string; data?: T; error?: ApiError }>({});

  useEffect(() => {
    if (url === null) return;
    return poll(everyMs, async (cancelled) => {
      try {
        const data = await read<T>(url, cancelled);
        if (!cancelled.aborted) setState({ url, data });
        return true;
      } catch (cause) {
        const error = asApiError(cause);
        const isDown = error.kind === "unreachable";
        if (cancelled.aborted) return true;
        setState((last) => (isDown && last.url === url ? { ...last, error } : { url, error }));
        return !isDown;
      }
    });
  }, [url, everyMs, useStore(revision)]);

  if (url === null) return { isStale: false };
  return { data: state.data, error: state.error, isStale: state.url !== url };
}

/** Runs one `ask` at a time, which says whether it was answered. Returns the way to stop. */
function poll(everyMs: number | null, ask: (cancelled: AbortSignal) => Promise<boolean>) {
  const stop = new AbortController();
  const { signal } = stop;
  let timer: number | undefined;

  function whenVisible() {
    if (!document.hidden) void run();
    else document.addEventListener("visibilitychange", whenVisible, { once: true, signal });
  }

  async function run() {
    const started = performance.now();
    const wasAnswered = await ask(signal);
    if (signal.aborted || (wasAnswered && everyMs === null)) return;
    const courtesy = Math.min((performance.now() - started) * PAUSE_FACTOR, MAX_PAUSE_MS);
    timer = setTimeout(whenVisible, Math.max(everyMs ?? POLL_MS, wasAnswered ? courtesy : 0));
  }

  whenVisible();
  return () => {
    stop.abort();
    clearTimeout(timer);
  };
}

export function refresh(): void {
  revision.value += 1;
}
