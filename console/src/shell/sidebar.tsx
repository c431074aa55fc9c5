import { useEffect, useState } from "preact/hooks";
import { logOut, useRole } from "../api/session";
import { useAlerts } from "../api/shared";
import type { Session } from "../api/types";
import { count } from "../lib/format";
import { href, useRoute } from "../lib/route";
import { useStore } from "../lib/store";
import { theme, toggleTheme } from "../lib/theme";
import { worstTone } from "../pages/alerts";
import { Button } from "../ui/button";
import { Badge } from "../ui/content";
import { Icon } from "../ui/icon";
import { Text } from "../ui/text";
import { attempt } from "../ui/toast";
import { openFinder } from "./finder";
import { GROUPS, type Section } from "./sections";

export function Brand() {
  return (
    <span class="brand">
      <img src="console/icon.svg" alt="" width={26} height={26} />
      Waybill
    </span>
  );
}

export function ThemeToggle() {
  const isDark = useStore(theme) === "dark";
  return (
    <Button
      look="quiet"
      icon={isDark ? "sun" : "moon"}
      label={`Switch to the ${isDark ? "light" : "dark"} theme`}
      onClick={toggleTheme}
    />
  );
}

function AlertCount() {
  const active = useAlerts().data?.active ?? [];
  return active.length > 0 ? <Badge tone={worstTone(active)}>{count(active.length)}</Badge> : null;
}

/** On a phone it is a bar, whose button unfolds the rest. */
export function Sidebar({ user, current }: { user: Session; current: Section | undefined }) {
  const [isOpen, setOpen] = useState(false);
  useEffect(() => setOpen(false), [useRoute()]);
  const roles = {
    administrator: useRole("administrator"),
    monitoring: useRole("monitoring"),
    policymaker: useRole("policymaker"),
  };
  const groups = Object.entries(GROUPS)
    .map(([title, all]) => ({ title, sections: all.filter(({ role }) => !role || roles[role]) }))
    .filter(({ sections }) => sections.length > 0);

  return (
    <header class={`sidebar ${isOpen ? "open" : ""}`}>
      <Brand />
      <button type="button" class="button find" aria-label="Find anything" onClick={openFinder}>
        <Icon name="search" />
        <span>Find…</span>
        <kbd>Ctrl K</kbd>
      </button>
      <button
        type="button"
        class="button menu"
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        <Icon name={isOpen ? "close" : "menu"} /> Menu <AlertCount />
      </button>
      <nav aria-label="Pages">
        {groups.map(({ title, sections }) => (
          <ul key={title} aria-label={title}>
            {sections.map((section) => (
              <li key={section.path}>
                <a
                  href={href([section.path])}
                  aria-current={section === current ? "page" : undefined}
                  onClick={() => setOpen(false)}
                >
                  <Icon name={section.icon} />
                  {section.title} {section.path === "alerts" && <AlertCount />}
                </a>
              </li>
            ))}
          </ul>
        ))}
      </nav>
      <div class="account">
        <Icon name="user" />
        <Text value={user.name} />
        <ThemeToggle />
        <Button look="quiet" icon="logout" label="Log out" onClick={() => attempt(logOut())} />
      </div>
    </header>
  );
}
