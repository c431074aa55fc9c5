import { useResource } from "../api/resource";
import type { AuditEntry } from "../api/types";
import { sentence } from "../lib/format";
import { amend, useRoute } from "../lib/route";
import { Badge, Card, Chips, Time } from "../ui/content";
import { HostNote } from "../ui/links";
import { Page } from "../ui/page";
import { Pager } from "../ui/pager";
import { Search } from "../ui/search";
import { Empty, Loaded } from "../ui/states";
import { PAGE_SIZE, Table, type Column } from "../ui/table";
import { Text } from "../ui/text";

const TONES = { done: "good", refused: "warn", failed: "bad", unknown: "plain" } as const;

const COLUMNS: Column<AuditEntry>[] = [
  { title: "Action", kind: "name", cell: ({ action }) => <Text value={action} /> },
  { title: "When", cell: ({ at }) => <Time at={at} /> },
  {
    title: "Who",
    cell: ({ user, address }) => (
      <div class="unbroken">
        <Text value={user} /> <small class="below">{address}</small>
      </div>
    ),
  },
  {
    title: "What",
    cell: ({ target, vhost, details }) => (
      <div>
        <Text value={target ?? ""} /> {vhost && <HostNote vhost={vhost} />}{" "}
        <Chips table={details} />
      </div>
    ),
  },
  {
    title: "Outcome",
    cell: ({ outcome, reason }) => (
      <div>
        <Badge tone={TONES[outcome]}>{sentence(outcome)}</Badge>
        {reason && (
          <small class="below">
            <Text value={reason} />
          </small>
        )}
      </div>
    ),
  },
];

export function AuditPage() {
  const { user, action, before } = useRoute().query;
  // One more than is shown tells whether there are older ones.
  const log = useResource<AuditEntry[]>(["audit"], { user, action, before, limit: PAGE_SIZE + 1 });

  function entries(all: AuditEntry[]) {
    const rows = all.slice(0, PAGE_SIZE);
    const nothing = (user ?? action ?? before) ? "No entry matches" : "Nothing has been done yet";
    return (
      <>
        {rows.length > 0 ? (
          <Table stacks label="Audit log" columns={COLUMNS} rows={rows} rowKey={({ seq }) => seq} />
        ) : (
          <Empty icon="audit" title={nothing} />
        )}
        {(before !== undefined || all.length > PAGE_SIZE) && (
          <Pager
            names={["Newest", "Older"]}
            onPrevious={before !== undefined && (() => amend({ before: null }))}
            onNext={all.length > PAGE_SIZE && (() => amend({ before: rows.at(-1)?.seq }))}
          >
            Newest first
          </Pager>
        )}
      </>
    );
  }

  return (
    <Page title="Audit log" about="Every administrative act, and every attempt that was refused.">
      <Card>
        <div class="toolbar">
          <Search
            waitsForEnter
            label="User"
            placeholder="A user's whole name"
            value={user ?? ""}
            onSearch={(text) => amend({ user: text, before: null })}
          />
          <Search
            waitsForEnter
            label="Action"
            placeholder="An action, such as queue or queue.purge"
            value={action ?? ""}
            onSearch={(text) => amend({ action: text, before: null })}
          />
        </div>
        <Loaded from={log}>{entries}</Loaded>
      </Card>
    </Page>
  );
}
