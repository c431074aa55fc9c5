import { useResource } from "../api/resource";
import type { Outbox, OutboxBacklog, ParkedRow } from "../api/types";
import { count, duration, NONE } from "../lib/format";
import { Badge, Card, Facts, Notice, Tile, Time, type Tone } from "../ui/content";
import { Page } from "../ui/page";
import { Empty, Loaded } from "../ui/states";
import { LongTable, type Column } from "../ui/table";
import { Code, Text } from "../ui/text";

/** The relay counts no further. */
const MAX_COUNTED = 100_000;

const STATES: Record<Outbox["state"], [string, Tone]> = {
  running: ["Running", "good"],
  down: ["Down", "bad"],
  standing_by: ["Standing by", "warn"],
};

const COLUMNS: Column<ParkedRow>[] = [
  { title: "Row", kind: "name", cell: ({ id }) => id },
  { title: "Key", cell: ({ key }) => (key === null ? NONE : <Code value={key} />) },
  { title: "Cause", cell: ({ cause }) => <Text value={cause} /> },
  { title: "Since", cell: ({ since }) => <Time at={since} /> },
  { title: "Attempts", kind: "figure", cell: ({ attempts }) => count(attempts) },
];

function Parked({ backlog: { parked, parked_rows: rows } }: { backlog: OutboxBacklog }) {
  const aside = parked > rows.length && `The oldest ${count(rows.length)} of ${count(parked)}`;
  return (
    <Card title="Parked rows" aside={aside}>
      <p>
        Each is tried again by itself, and holds back the later rows of its key. Remove its cause,
        or edit or delete it in the table.
      </p>
      <LongTable<ParkedRow>
        label="Parked rows"
        rows={rows}
        columns={COLUMNS}
        rowKey={(it) => it.id}
      />
    </Card>
  );
}

function Relay({ outbox }: { outbox: Outbox }) {
  const { backlog, problem, node } = outbox;
  const [state, tone] = STATES[outbox.state];
  const more = backlog?.waiting === MAX_COUNTED ? "+" : "";
  return (
    <>
      {problem && (
        <Notice tone="bad">
          Down since <Time at={outbox.down_since} />: <Text value={problem} />
        </Notice>
      )}
      <div class="tiles">
        <Tile label="Waiting" value={count(backlog?.waiting) + more} />
        <Tile label="Lag" value={duration(backlog?.lag_ms)} />
        <Tile
          label="Parked"
          value={count(backlog?.parked)}
          tone={backlog?.parked ? "warn" : undefined}
        />
        <Tile label="Relayed" value={count(outbox.relayed)} />
        <Tile label="Errors" value={count(outbox.errors)} />
      </div>
      <Card title="Relay" aside={<Badge tone={tone}>{state}</Badge>}>
        <Facts
          facts={[
            ["Database", <Code value={outbox.database} />],
            ["Table", <Code value={outbox.table} />],
            ["Virtual host", <Code value={outbox.vhost} />],
            ["Node", node && <Text value={node} />],
            [
              "Sent rows",
              backlog && (
                <Text value={backlog.marker ? `Marked in ${backlog.marker}` : "Deleted"} />
              ),
            ],
            ["Woken by", backlog && (backlog.notified ? "Notifications" : "Polling alone")],
          ]}
        />
      </Card>
      {backlog && backlog.parked > 0 && <Parked backlog={backlog} />}
    </>
  );
}

export function OutboxPage() {
  return (
    <Page title="Outbox" about="The database table whose rows are published as messages.">
      <Loaded from={useResource<Outbox[]>(["outbox"])}>
        {(all) =>
          all.length === 0 ? (
            <Card>
              <Empty icon="send" title="There is no outbox">
                The setting <code>outbox_url</code> makes one.
              </Empty>
            </Card>
          ) : (
            all.map((it) => (
              <Relay key={JSON.stringify([it.vhost, it.database, it.table])} outbox={it} />
            ))
          )
        }
      </Loaded>
    </Page>
  );
}
