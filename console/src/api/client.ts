import { parseJson } from "../lib/json";
import { queryString, type Query } from "../lib/route";
import { Store } from "../lib/store";
import type { Session } from "./types";

/** The segments after `/api`, not encoded. One that is undefined is left out. */
export type Path = (string | undefined)[];

const READ_TIMEOUT_MS = 20_000;

/** What a proxy answers for a broker that is down, and the broker while it starts or stops. */
const UNAVAILABLE = [502, 503, 504];

/** Undefined until the broker has said whether this browser is logged in. */
export const session = new Store<Session | null | undefined>(undefined);

/** When the broker stopped answering, for as long as it does not. */
export const unreachableSince = new Store<Date | null>(null);

/** Rises when what is on the screen should be fetched again. */
export const revision = new Store(0);

export class ApiError extends Error {
  constructor(
    readonly kind: "unreachable" | "logged out" | "forbidden" | "missing" | "refused",
    reason: string,
  ) {
    super(reason);
  }
}

export function asApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  return new ApiError("refused", error instanceof Error ? error.message : String(error));
}

/** Relative to the page, so that a reverse proxy can put a prefix before both. */
export function apiUrl(path: Path, query: Query = {}): string {
  const segments = path.filter((segment) => segment !== undefined);
  return `api/${segments.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

function failure(status: number, text: string): ApiError {
  let body: { error?: string; reason?: string } = {};
  try {
    body = { ...(JSON.parse(text) as typeof body) };
  } catch {
    // A proxy's own error page.
  }
  const reason = body.reason ?? `The answer had HTTP status ${status}.`;
  if (body.error === "not_authenticated") return new ApiError("logged out", reason);
  if (status === 401 || status === 403) return new ApiError("forbidden", reason);
  if (UNAVAILABLE.includes(status) && !body.reason) return new ApiError("unreachable", reason);
  return new ApiError(status === 404 ? "missing" : "refused", reason);
}

async function request(url: string, init: RequestInit, extraHeaders = {}): Promise<unknown> {
  // A browser resolves these however they are escaped, and would act on something else.
  if (/^[^?]*\/\.\.?(\/|\?|$)/.test(url)) {
    throw new ApiError("refused", 'A browser cannot ask for the name "." or "..".');
  }
  const headers = { "X-Requested-With": "waybill-console", ...extraHeaders };
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (!response || text == null) throw new ApiError("unreachable", "The broker does not answer.");
  if (response.ok) return text ? parseJson(text) : undefined;
  const error = failure(response.status, text);
  if (error.kind === "logged out") session.value = null;
  throw error;
}

export async function read<T>(url: string, cancelled: AbortSignal): Promise<T> {
  const signal = AbortSignal.any([cancelled, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  try {
    const answer = await request(url, { signal });
    unreachableSince.value = null;
    return answer as T;
  } catch (error) {
    if (asApiError(error).kind !== "unreachable") unreachableSince.value = null;
    else if (!cancelled.aborted) unreachableSince.value ??= new Date();
    throw error;
  }
}

/** Changes something, and then has whatever is on the screen fetched again. */
export async function change<T = undefined>(
  method: "PUT" | "POST" | "DELETE",
  path: Path,
  body?: object,
  headers: Record<string, string> = {},
): Promise<T> {
  try {
    const answer = await request(
      apiUrl(path),
      { method, body: body && JSON.stringify(body) },
      {
        "Content-Type": "application/json",
        "X-CSRF-Token": session.value?.csrf_token ?? "",
        ...headers,
      },
    );
    revision.value += 1;
    return answer as T;
  } catch (error) {
    if (asApiError(error).kind !== "unreachable") throw error;
    throw new ApiError("unreachable", "No answer came. The broker may or may not have done this.");
  }
}

/** For a form that creates: the API's PUT would silently replace what has that name. */
export async function ensureNew(path: Path, noun: string): Promise<void> {
  const all = await read<{ name: string }[]>(
    apiUrl(path.slice(0, -1), { columns: "name" }),
    new AbortController().signal,
  );
  if (all.some(({ name }) => name === path.at(-1))) {
    throw new Error(`There is already a ${noun} of that name.`);
  }
}
