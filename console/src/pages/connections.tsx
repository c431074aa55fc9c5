import { change } from "../api/client";
import type { Connection } from "../api/types";
import { count, sentence } from "../lib/format";
import { useScope } from "../lib/route";
import { Button } from "../ui/button";
import { Badge, Time } from "../ui/content";
import { openDialog } from "../ui/dialog";
import { Field } from "../ui/fields";
import { FormDialog, type Entries } from "../ui/form";
import { HostNote } from "../ui/links";
import { Page, ScopeSelector } from "../ui/page";
import { PagedList } from "../ui/paged-list";
import { Empty } from "../ui/states";
import type { Column } from "../ui/table";
import { Code, Text } from "../ui/text";

function Close({ connection: { name, user } }: { connection: Connection }) {
  async function close(entries: Entries) {
    const reason = entries.text("reason").trim();
    // It travels as a header, and a browser sends only some characters in one.
    if (/[^ -~]/.test(reason)) throw new Error("Write the reason in plain ASCII.");
    await change("DELETE", ["connections", name], undefined, reason ? { "X-Reason": reason } : {});
    return `Closed ${name}.`;
  }
  return (
    <FormDialog title="Close this connection?" verb="Close connection" destroys act={close}>
      <p>
        <Code value={name} />, of the user <Code value={user} />, is closed. What it has not
        acknowledged goes back to its queues. The client may connect again.
      </p>
      <Field label="Reason" name="reason" hint="The client is told, if its protocol has a way." />
    </FormDialog>
  );
}

const COLUMNS: Column<Connection>[] = [
  {
    title: "Connection",
    kind: "name",
    sort: "name",
    cell: ({ name, vhost, state, user_provided_name: given }) => (
      <>
        <Text value={given ?? name} /> <HostNote vhost={vhost} />{" "}
        {state && state !== "running" && <Badge tone="warn">{sentence(state)}</Badge>}
        {given && (
          <small class="below">
            <Text value={name} />
          </small>
        )}
      </>
    ),
  },
  { title: "User", sort: "user", cell: ({ user }) => <Text value={user} /> },
  {
    title: "Protocol",
    sort: "protocol",
    cell: ({ protocol, ssl }) => (
      <span>
        {protocol} {ssl && <Badge tone="good">TLS</Badge>}
      </span>
    ),
  },
  {
    title: "Channels",
    kind: "figure",
    minor: true,
    sort: "channels",
    cell: (c) => count(c.channels),
  },
  {
    title: "Since",
    kind: "figure",
    sort: "connected_at",
    cell: (c) => <Time at={c.connected_at} />,
  },
  {
    title: "Actions",
    kind: "actions",
    cell: (connection) => (
      <Button look="danger" onClick={() => openDialog(<Close connection={connection} />)}>
        Close
      </Button>
    ),
  },
];

export function ConnectionsPage() {
  const scope = useScope();
  return (
    <Page title="Connections" about="The clients of every protocol." actions={<ScopeSelector />}>
      <PagedList
        stacks
        label="Connections"
        filterBy="address"
        path={scope ? ["vhosts", scope, "connections"] : ["connections"]}
        order={{ field: "connected_at", descending: true }}
        columns={COLUMNS}
        rowKey={({ name }) => name}
        empty={<Empty icon="connection" title="No client is connected" />}
      />
    </Page>
  );
}
