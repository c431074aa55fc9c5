// Everything that chooses what is shown lives in the address after `#`, so any view is a link.

import { Store, useStore } from "./store";

export type Query = Record<string, string | number | boolean | null | undefined>;

export interface Route {
  path: string[];
  query: Partial<Record<string, string>>;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function current(): Route {
  const [, path = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return {
    path: path ? path.split("/").map(decode) : [],
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

const route = new Store(current());
addEventListener("hashchange", () => (route.value = current()));

export function useRoute(): Route {
  return useStore(route);
}

/** The virtual host that lists are narrowed to, if any. */
export function useScope(): string | undefined {
  return useRoute().query.vhost;
}

/** Leaves out what is empty. */
export function queryString(query: Query): string {
  const given = Object.entries(query).filter(([, v]) => v != null && v !== "" && v !== false);
  const text = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return text && `?${text}`;
}

/** A link within the console. It keeps the chosen virtual host. */
export function href(path: string[], query: Query = {}): string {
  const scoped = { vhost: route.value.query.vhost, ...query };
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(scoped)}`;
}

export function go(link: string): void {
  location.hash = link;
}

/** Changes how this page is filtered, sorted or paged, without adding to the browser's history. */
export function amend(changes: Query): void {
  const { path, query } = route.value;
  history.replaceState(null, "", href(path, { ...query, ...changes }));
  route.value = current();
}
