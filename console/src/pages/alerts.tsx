import { useState } from "preact/hooks";
import { useAlerts } from "../api/shared";
import type { Alert, Named } from "../api/types";
import { count, duration, sentence } from "../lib/format";
import { href, useScope } from "../lib/route";
import { Button } from "../ui/button";
import { Badge, Card, Time, type Tone } from "../ui/content";
import { Icon } from "../ui/icon";
import { deskHref, HostNote, Link, queueHref } from "../ui/links";
import { Page, ScopeSelector } from "../ui/page";
import { Empty, Loaded } from "../ui/states";
import { Text } from "../ui/text";

const BATCH = 50;

const isCritical = (alert: Alert) => alert.severity === "critical";

export function worstTone(alerts: Alert[]): Tone | undefined {
  if (alerts.length === 0) return undefined;
  return alerts.some(isCritical) ? "bad" : "warn";
}

export function useAlertsOf({ vhost, name }: Named): Alert[] {
  const active = useAlerts().data?.active ?? [];
  return active.filter((alert) => alert.vhost === vhost && alert.queue === name);
}

function Entry({ alert }: { alert: Alert }) {
  const { vhost, queue: name, resolved_at: resolved } = alert;
  const link = alert.kind === "dead_letters" ? deskHref : queueHref;
  const tone = resolved ? "plain" : worstTone([alert]);
  const lastedMs = (resolved ? Date.parse(resolved) : Date.now()) - Date.parse(alert.since);
  return (
    <li class={tone}>
      <Icon name={resolved ? "check" : "alert"} />
      <div>
        {vhost && name ? (
          <Link to={link({ vhost, name })} text={alert.summary} />
        ) : alert.kind === "in_doubt" ? (
          <Link to={href(["transactions"])} text={alert.summary} />
        ) : alert.kind.startsWith("outbox_") ? (
          <Link to={href(["outbox"])} text={alert.summary} />
        ) : (
          <Text value={alert.summary} />
        )}{" "}
        {vhost && <HostNote vhost={vhost} />}
      </div>
      <small>
        {alert.owner && <Text value={`${alert.owner} · `} />}
        {resolved ? (
          <>
            {alert.moved_to ? <Text value={`moved to ${alert.moved_to}`} /> : "ended"}{" "}
            <Time at={resolved} /> after {duration(lastedMs)}
          </>
        ) : (
          <>
            since <Time at={alert.since} />
          </>
        )}
      </small>
      <Badge tone={tone}>{sentence(alert.severity)}</Badge>
    </li>
  );
}

/** The critical ones come first. */
export function AlertList({ alerts, limit = BATCH }: { alerts: Alert[]; limit?: number }) {
  const [shown, show] = useState(limit);
  const urgency = (alert: Alert) => Number(isCritical(alert) && !alert.resolved_at);
  const sorted = alerts.toSorted((a, b) => urgency(b) - urgency(a));
  return (
    <>
      <ul class="alerts">
        {sorted.slice(0, shown).map((alert) => (
          <Entry key={`${alert.id} ${alert.since}`} alert={alert} />
        ))}
      </ul>
      {alerts.length > shown && (
        <footer class="pager">
          {count(alerts.length - shown)} more
          <Button onClick={() => show(shown + BATCH)}>Show more</Button>
        </footer>
      )}
    </>
  );
}

export function AlertsPage() {
  const scope = useScope();
  const inScope = (alerts: Alert[]) =>
    alerts.filter(({ vhost }) => !scope || !vhost || vhost === scope);
  return (
    <Page
      title="Alerts"
      about="Dead letters, old messages, deep queues, transactions in doubt, missing consumers or nodes, and a full disk."
      actions={<ScopeSelector />}
    >
      <Loaded from={useAlerts()}>
        {({ active, recent }) => (
          <>
            <Card title="Active">
              {inScope(active).length > 0 ? (
                <AlertList alerts={inScope(active)} />
              ) : (
                <Empty icon="good" title="All clear">
                  A policy sets a queue's thresholds, with the keys alert-age, alert-depth and
                  alert-no-consumers.
                </Empty>
              )}
            </Card>
            {inScope(recent).length > 0 && (
              <Card title="Recently resolved">
                <AlertList alerts={inScope(recent)} />
              </Card>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
