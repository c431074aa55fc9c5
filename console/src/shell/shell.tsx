import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { unreachableSince } from "../api/client";
import { refresh, useResource } from "../api/resource";
import { AlertsContext, HostsContext } from "../api/shared";
import type { Alerts, Session, VirtualHost } from "../api/types";
import { moment } from "../lib/format";
import { useRoute } from "../lib/route";
import { useStore } from "../lib/store";
import { Button } from "../ui/button";
import { Notice } from "../ui/content";
import { Dialogs } from "../ui/dialog";
import { focusHeading, Page } from "../ui/page";
import { Empty } from "../ui/states";
import { Toasts } from "../ui/toast";
import { openFinder } from "./finder";
import { SECTIONS } from "./sections";
import { Sidebar } from "./sidebar";

const HOSTS_POLL_MS = 60_000;

function onShortcut(event: KeyboardEvent) {
  if (document.querySelector("dialog[open]")) return;
  const isTyping = document.activeElement?.matches("input, textarea, select");
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    openFinder();
  } else if (event.key === "/" && !isTyping) {
    event.preventDefault();
    const search = document.querySelector<HTMLElement>("main input[type=search]");
    if (search) search.focus();
    else openFinder();
  }
}

function Outage({ since }: { since: Date }) {
  return (
    <div class="outage">
      <Notice tone="bad">
        <div class="spread">
          <span>
            <strong>The broker has not answered since {moment(since)}.</strong> What you see is from
            before then.
          </span>
          <Button onClick={refresh}>Try now</Button>
        </div>
      </Notice>
    </div>
  );
}

function NoSuchPage() {
  return (
    <Page title="No such page">
      <Empty icon="search" title="The console has no page at this address" />
    </Page>
  );
}

export function Shell({ user }: { user: Session }) {
  const { path } = useRoute();
  const [first = "", ...rest] = path;
  const section = SECTIONS.find((candidate) => candidate.path === first);
  const alerts = useResource<Alerts>(["alerts"]);
  const hosts = useResource<VirtualHost[]>(["vhosts"], {}, HOSTS_POLL_MS);
  const outage = useStore(unreachableSince);

  useEffect(() => {
    addEventListener("keydown", onShortcut);
    return () => removeEventListener("keydown", onShortcut);
  }, []);

  // Another page starts at its top, for the eye, the keyboard and a screen reader.
  const place = JSON.stringify(path);
  const firstPlace = useRef<string | null>(place);
  useLayoutEffect(() => {
    if (firstPlace.current === place) return;
    firstPlace.current = null;
    scrollTo(0, 0);
    focusHeading();
  }, [place]);

  return (
    <AlertsContext.Provider value={alerts}>
      <HostsContext.Provider value={hosts}>
        <a
          class="skip"
          href="#content"
          onClick={(event) => {
            event.preventDefault();
            focusHeading();
          }}
        >
          Skip to content
        </a>
        <div class="shell">
          <Sidebar user={user} current={section} />
          <main id="content" key={place} class={outage ? "out-of-date" : undefined}>
            {outage && <Outage since={outage} />}
            {section ? section.page(rest) : <NoSuchPage />}
          </main>
        </div>
        <Dialogs />
        <Toasts />
      </HostsContext.Provider>
    </AlertsContext.Provider>
  );
}
