import { useStore } from "../lib/store";
import { change, session } from "./client";
import type { Session } from "./types";

export async function logIn(username: string, password: string): Promise<void> {
  session.value = await change<Session>("POST", ["session"], { username, password });
}

export async function logOut(): Promise<void> {
  await change("DELETE", ["session"]);
  session.value = null;
}

export type Role = "administrator" | "monitoring" | "policymaker";

/** Only decides what to offer. The broker decides what is allowed. */
export function useRole(role: Role): boolean {
  const tags = useStore(session)?.tags ?? [];
  return tags.includes(role) || tags.includes("administrator");
}
