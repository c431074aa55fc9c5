import { Store } from "./store";

type Theme = "light" | "dark";

const KEY = "waybill-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = (): Theme => (prefersDark.matches ? "dark" : "light");

/** A browser that is set to keep nothing throws at the mere mention of its storage. */
function storage(): Storage | undefined {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

function wanted(): Theme {
  const saved = storage()?.getItem(KEY);
  return saved === "light" || saved === "dark" ? saved : system();
}

export const theme = new Store(wanted());

function apply(next: Theme): void {
  document.documentElement.dataset.theme = next;
  theme.value = next;
}

/** Going back to the system's theme also goes back to following it. */
export function toggleTheme(): void {
  const next = theme.value === "dark" ? "light" : "dark";
  if (next === system()) storage()?.removeItem(KEY);
  else storage()?.setItem(KEY, next);
  apply(next);
}

apply(theme.value);
prefersDark.addEventListener("change", () => apply(wanted()));
