// What the shell fetches once for every page.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Resource } from "./resource";
import type { Alerts, VirtualHost } from "./types";

export const AlertsContext = createContext<Resource<Alerts>>({ isStale: true });
export const HostsContext = createContext<Resource<VirtualHost[]>>({ isStale: true });

export function useAlerts(): Resource<Alerts> {
  return useContext(AlertsContext);
}

export function useHosts(): string[] {
  return (useContext(HostsContext).data ?? []).map(({ name }) => name);
}

/** For a page or a form that needs exactly one virtual host. */
export function useOneHost(wanted: string | undefined): string {
  const hosts = useHosts();
  return wanted ?? (hosts.includes("/") ? "/" : (hosts[0] ?? "/"));
}
