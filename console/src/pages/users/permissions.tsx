import type { VNode } from "preact";
import { change } from "../../api/client";
import { useResource } from "../../api/resource";
import type { Permission, TopicPermission, User } from "../../api/types";
import { sentence } from "../../lib/format";
import { Button } from "../../ui/button";
import { Card } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Field, HostField } from "../../ui/fields";
import { FormDialog, type Entries } from "../../ui/form";
import { Empty, Loaded } from "../../ui/states";
import { LongTable, type Column } from "../../ui/table";
import { Code, Text } from "../../ui/text";

type Grant = Partial<Permission & TopicPermission> & { vhost: string };
type Right = "configure" | "write" | "read";

/** The two kinds of permission differ in little but their words. */
interface Kind {
  route: string;
  title: string;
  verb: string;
  isPerExchange: boolean;
  rights: [Right, hint: string][];
  explanation: string;
  afterRemoval: string;
  empty: VNode;
}

const RESOURCES: Kind = {
  route: "permissions",
  title: "Permissions",
  verb: "Grant access",
  isPerExchange: false,
  rights: [
    ["configure", "Declare and delete."],
    ["write", "Publish to an exchange, and bind a queue."],
    ["read", "Consume and purge a queue, and bind to an exchange."],
  ],
  explanation: "Each is a regular expression for the names of queues and exchanges.",
  afterRemoval: "The user loses access to the virtual host, and its connections there are closed.",
  empty: (
    <Empty icon="lock" title="No access to any virtual host">
      This user cannot send or receive until it is granted some.
    </Empty>
  ),
};

const TOPICS: Kind = {
  route: "topic-permissions",
  title: "Topic permissions",
  verb: "Limit topics",
  isPerExchange: true,
  rights: [
    ["write", "The topics that it may publish to."],
    ["read", "The filters that it may subscribe with."],
  ],
  explanation: "Each is a regular expression for routing keys, in which {username} is the user.",
  afterRemoval: "The user may then use every topic of that exchange.",
  empty: <Empty icon="routing" title="No limit on topics" />,
};

interface Props {
  kind: Kind;
  user: User;
}

function Edit({ kind, user, grant }: Props & { grant?: Grant }) {
  async function save(entries: Entries) {
    const vhost = grant?.vhost ?? entries.text("vhost");
    await change("PUT", [kind.route, vhost, user.name], {
      exchange: kind.isPerExchange ? (grant?.exchange ?? entries.text("exchange")) : undefined,
      ...Object.fromEntries(kind.rights.map(([right]) => [right, entries.text(right)])),
    });
    return `Saved what ${user.name} may do in ${vhost}.`;
  }
  return (
    <FormDialog title={kind.verb} verb="Save" act={save}>
      {!grant && <HostField />}
      {!grant && kind.isPerExchange && (
        <Field label="Exchange" name="exchange" initial="amq.topic" required />
      )}
      <p>
        {kind.explanation} <code>.*</code> allows all, and an empty one nothing.
      </p>
      {kind.rights.map(([right, hint]) => (
        <Field
          key={right}
          label={sentence(right)}
          name={right}
          hint={hint}
          initial={grant?.[right] ?? ".*"}
        />
      ))}
    </FormDialog>
  );
}

function Remove({ kind, user, grant }: Props & { grant: Grant }) {
  async function remove() {
    await change("DELETE", [kind.route, grant.vhost, user.name, grant.exchange]);
    return `Removed a permission of ${user.name} in ${grant.vhost}.`;
  }
  return (
    <FormDialog title="Remove this permission?" verb="Remove" destroys act={remove}>
      <p>{kind.afterRemoval}</p>
    </FormDialog>
  );
}

function Grants(props: Props) {
  const { kind, user } = props;
  const grants = useResource<Grant[]>(["users", user.name, kind.route]);
  const isEditable = user.source === "stored";
  const fields = [
    ...(kind.isPerExchange ? ["exchange" as const] : []),
    ...kind.rights.map(([r]) => r),
  ];
  const columns: Column<Grant>[] = [
    { title: "Virtual host", kind: "name", cell: ({ vhost }) => <Text value={vhost} /> },
    ...fields.map((field) => ({
      title: sentence(field),
      cell: ({ [field]: value }: Grant) =>
        value ? <Code value={value} /> : <span class="faint">Nothing</span>,
    })),
    {
      title: "Actions",
      kind: "actions",
      cell: (grant) =>
        isEditable && (
          <div class="actions">
            <Button onClick={() => openDialog(<Edit {...props} grant={grant} />)}>Edit</Button>
            <Button look="danger" onClick={() => openDialog(<Remove {...props} grant={grant} />)}>
              Remove
            </Button>
          </div>
        ),
    },
  ];
  const add = (
    <Button icon="plus" onClick={() => openDialog(<Edit {...props} />)}>
      {kind.verb}
    </Button>
  );
  return (
    <Card title={kind.title} aside={isEditable && add}>
      <Loaded from={grants}>
        {(rows) =>
          rows.length > 0 ? (
            <LongTable
              stacks
              label={kind.title}
              columns={columns}
              rows={rows}
              rowKey={({ vhost, exchange }) => JSON.stringify([vhost, exchange])}
            />
          ) : (
            kind.empty
          )
        }
      </Loaded>
    </Card>
  );
}

export const Permissions = ({ user }: { user: User }) => <Grants kind={RESOURCES} user={user} />;

export const TopicPermissions = ({ user }: { user: User }) => <Grants kind={TOPICS} user={user} />;
