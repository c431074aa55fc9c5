import { change } from "../../api/client";
import { useResource } from "../../api/resource";
import type { DeadLetterGroup, Desk, Named } from "../../api/types";
import { count, plural, causeName } from "../../lib/format";
import { amend, href } from "../../lib/route";
import { Button, LinkButton } from "../../ui/button";
import { Card, Time } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Field } from "../../ui/fields";
import { FormDialog, type Entries } from "../../ui/form";
import { Link, queueHref } from "../../ui/links";
import { Page } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { LongTable, type Column } from "../../ui/table";
import { Text } from "../../ui/text";
import { Discard, Replay } from "../messages/acts";
import { MessageBrowser } from "../messages/browser";

/** Grouping reads the messages themselves. */
const POLL_MS = 15_000;

function SetOwner({ desk }: { desk: Desk }) {
  async function save(entries: Entries) {
    const owner = entries.text("owner").trim() || null;
    await change("PUT", ["dead-letters", desk.vhost, desk.name, "owner"], { owner });
    return `${owner ?? "Nobody"} now owns ${desk.name}.`;
  }
  return (
    <FormDialog title="Who answers for this queue?" verb="Save" act={save}>
      <Field
        label="Owner"
        name="owner"
        initial={desk.owner ?? ""}
        hint="A team, a person or an address. Alerts name the owner."
      />
    </FormDialog>
  );
}

function GroupActions({ queue, group }: { queue: Named; group: DeadLetterGroup }) {
  const { origin, cause } = group;
  if (origin === null || cause === null) return null;
  const target = { queue, choice: { origin, cause } };
  return (
    <div class="actions">
      <Button onClick={() => amend({ origin, cause, offset: null })}>Show</Button>
      <Button onClick={() => openDialog(<Replay {...target} />)}>Replay</Button>
      <Button look="danger" onClick={() => openDialog(<Discard {...target} />)}>
        Discard
      </Button>
    </div>
  );
}

function Groups({ desk }: { desk: Desk }) {
  const columns: Column<DeadLetterGroup>[] = [
    { title: "Cause", kind: "name", cell: ({ cause }) => causeName(cause ?? "not a dead letter") },
    {
      title: "Origin",
      cell: ({ origin: name }) =>
        name && <Link to={queueHref({ vhost: desk.vhost, name })} text={name} />,
    },
    { title: "Messages", kind: "figure", cell: (group) => count(group.count) },
    { title: "First", kind: "figure", minor: true, cell: (group) => <Time at={group.first_at} /> },
    { title: "Last", kind: "figure", cell: (group) => <Time at={group.last_at} /> },
    {
      title: "Actions",
      kind: "actions",
      cell: (group) => <GroupActions queue={desk} group={group} />,
    },
  ];
  const counted = desk.groups.reduce((sum, group) => sum + group.count, 0);
  return (
    <Card
      title="By cause and origin"
      aside={!desk.complete && <small>Of the first {count(counted)} only</small>}
    >
      <LongTable
        stacks
        label="Groups"
        columns={columns}
        rows={desk.groups}
        rowKey={({ origin, cause }) => JSON.stringify([origin, cause])}
      />
    </Card>
  );
}

export function DeskPage(queue: Named) {
  const desk = useResource<Desk>(["dead-letters", queue.vhost, queue.name], {}, POLL_MS);
  const { data } = desk;
  const about = data && [
    plural(data.messages, "dead letter"),
    `owned by ${data.owner ?? "nobody"}`,
  ];
  return (
    <Page
      title={queue.name}
      parent={{ title: "Dead letters", to: href(["dead-letters"]) }}
      about={about && <Text value={about.join(", ")} />}
      actions={
        data && (
          <>
            <Button icon="user" onClick={() => openDialog(<SetOwner desk={data} />)}>
              Set owner
            </Button>
            <LinkButton icon="queue" to={queueHref(queue)}>
              Open queue
            </LinkButton>
          </>
        )
      }
    >
      <Loaded from={desk}>
        {(loaded) => (
          <>
            {loaded.groups.length > 0 && <Groups desk={loaded} />}
            <MessageBrowser queue={queue} isDesk />
          </>
        )}
      </Loaded>
    </Page>
  );
}
