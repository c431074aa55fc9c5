// Each journal against each node that has a copy of it.

import type { Cluster, Journal, JournalMember } from "../../api/types";
import { count, NONE } from "../../lib/format";
import { href } from "../../lib/route";
import { Badge, Card, type Tone } from "../../ui/content";
import { Link } from "../../ui/links";
import { LongTable, type Column } from "../../ui/table";

const STATES: Record<JournalMember["state"], [string, Tone]> = {
  leader: ["Leader", "info"],
  caught_up: ["Caught up", "good"],
  behind: ["Behind", "warn"],
  copying: ["Being copied", "warn"],
  missing: ["Missing", "bad"],
  unknown: ["Unknown", "plain"],
};

function Copy({ member: { state, voter, lag } }: { member: JournalMember }) {
  const [name, tone] = STATES[state];
  return (
    <div>
      <Badge tone={tone}>{name}</Badge> {!voter && <Badge>No vote</Badge>}{" "}
      {state !== "leader" && lag ? (
        <small title="Batches that it lacks">lag {count(lag)}</small>
      ) : null}
    </div>
  );
}

function Margin({ journal }: { journal: Journal }) {
  if (!journal.has_quorum) return <Badge tone="bad">No quorum</Badge>;
  return journal.can_lose_node ? <>Yes</> : <Badge tone="warn">No</Badge>;
}

function columnOf(node: string): Column<Journal> {
  return {
    title: node,
    cell: ({ members }) => {
      // While a lost copy is replaced, a node has two.
      const copies = members.filter((member) => member.node === node);
      return copies.length > 0 ? copies.map((it) => <Copy key={it.id} member={it} />) : NONE;
    },
  };
}

export function Journals({ cluster: { nodes, journals } }: { cluster: Cluster }) {
  // A node that has been removed keeps its column until the last journal has let go of it.
  const holders = journals.flatMap(({ members }) => members.map(({ node }) => node));
  const names = new Set([...nodes.map(({ name }) => name), ...holders]);
  const columns: Column<Journal>[] = [
    {
      title: "Journal",
      kind: "name",
      cell: ({ vhost }) =>
        vhost === null ? "Users and hosts" : <Link to={href(["queues"], { vhost })} text={vhost} />,
    },
    ...[...names].map(columnOf),
    { title: "Can lose a node", cell: (journal) => <Margin journal={journal} /> },
    { title: "Term", kind: "figure", minor: true, cell: ({ term }) => count(term) },
  ];
  return (
    <Card title="Journals">
      <LongTable
        stacks
        label="Journals"
        columns={columns}
        rows={journals}
        rowKey={({ vhost }) => vhost ?? ""}
      />
    </Card>
  );
}
