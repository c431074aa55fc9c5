import { change, ensureNew } from "../api/client";
import { useResource } from "../api/resource";
import type { VirtualHost } from "../api/types";
import { href } from "../lib/route";
import { Button } from "../ui/button";
import { Card } from "../ui/content";
import { openDialog } from "../ui/dialog";
import { Field } from "../ui/fields";
import { FormDialog, type Entries } from "../ui/form";
import { Link } from "../ui/links";
import { Page } from "../ui/page";
import { Loaded } from "../ui/states";
import { LongTable, type Column } from "../ui/table";
import { Code, Text, visible } from "../ui/text";

function CreateHost() {
  async function create(entries: Entries) {
    const name = entries.text("name");
    await ensureNew(["vhosts", name], "virtual host");
    await change("PUT", ["vhosts", name], { description: entries.text("description") });
    return `Created the virtual host ${name}.`;
  }
  return (
    <FormDialog title="New virtual host" verb="Create" act={create}>
      <Field label="Name" name="name" required />
      <Field label="Description" name="description" />
    </FormDialog>
  );
}

function DeleteHost({ name }: { name: string }) {
  async function remove(entries: Entries) {
    if (entries.text("name") !== visible(name)) throw new Error("That is not its name.");
    await change("DELETE", ["vhosts", name]);
    return `Deleted the virtual host ${name}.`;
  }
  return (
    <FormDialog title="Delete this virtual host?" verb="Delete" destroys act={remove}>
      <p>
        <Code value={name} /> is removed for good, with <strong>every queue and message</strong> in
        it. Its clients are disconnected.
      </p>
      <Field label="Type its name to confirm" name="name" required />
    </FormDialog>
  );
}

const COLUMNS: Column<VirtualHost>[] = [
  {
    title: "Virtual host",
    kind: "name",
    cell: ({ name }) => <Link to={href(["queues"], { vhost: name })} text={name} />,
  },
  { title: "Description", cell: ({ description }) => description && <Text value={description} /> },
  {
    title: "Actions",
    kind: "actions",
    cell: ({ name }) => (
      <Button look="danger" onClick={() => openDialog(<DeleteHost name={name} />)}>
        Delete
      </Button>
    ),
  },
];

export function VirtualHostsPage() {
  const hosts = useResource<VirtualHost[]>(["vhosts"]);
  return (
    <Page
      title="Virtual hosts"
      about="Each has its own queues, exchanges, policies and permissions."
      actions={
        <Button look="primary" icon="plus" onClick={() => openDialog(<CreateHost />)}>
          New virtual host
        </Button>
      }
    >
      <Card>
        <Loaded from={hosts}>
          {(rows) => (
            <LongTable
              label="Virtual hosts"
              columns={COLUMNS}
              rows={rows}
              rowKey={({ name }) => name}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
