import { useRole } from "../../api/session";
import type { ClusterNode } from "../../api/types";
import { bytes, count, NONE } from "../../lib/format";
import { Button } from "../../ui/button";
import { Badge, Card, Facts, Time, type Tone } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Code, Text } from "../../ui/text";
import { DrainNode, RemoveNode, UndrainNode } from "./dialogs";

const MAX_NAMED_HOSTS = 6;

function stateOf({ reachable, drained, ready }: ClusterNode): [string, Tone] {
  if (!reachable) return ["Unreachable", "bad"];
  if (drained) return ["Drained", "info"];
  return ready ? ["Ready", "good"] : ["Not ready", "warn"];
}

function Leads({ node: { leads, leads_directory: leadsDirectory } }: { node: ClusterNode }) {
  if (leads.length === 0 && !leadsDirectory) return <span class="faint">Nothing</span>;
  return (
    <span class="chips">
      {leads.slice(0, MAX_NAMED_HOSTS).map((vhost) => (
        <Code key={vhost} value={vhost} />
      ))}
      {leads.length > MAX_NAMED_HOSTS && (
        <small>{count(leads.length - MAX_NAMED_HOSTS)} more</small>
      )}
      {leadsDirectory && <Badge>Users and hosts</Badge>}
    </span>
  );
}

function Actions({ node: { name, drained } }: { node: ClusterNode }) {
  return (
    <footer>
      {drained ? (
        <Button icon="play" onClick={() => openDialog(<UndrainNode name={name} />)}>
          Undrain
        </Button>
      ) : (
        <Button icon="pause" onClick={() => openDialog(<DrainNode name={name} />)}>
          Drain
        </Button>
      )}
      <Button look="danger" onClick={() => openDialog(<RemoveNode name={name} />)}>
        Remove
      </Button>
    </footer>
  );
}

export function NodeCard({ node, isAnswering }: { node: ClusterNode; isAnswering: boolean }) {
  const [state, tone] = stateOf(node);
  const isTroubled = tone === "bad" || tone === "warn";
  const mayAct = useRole("administrator");
  return (
    <Card
      title={node.name}
      tone={isTroubled ? tone : undefined}
      aside={
        <span class="chips">
          {isAnswering && <Badge>This node</Badge>}
          <Badge tone={tone}>{state}</Badge>
        </span>
      }
    >
      {isTroubled && node.why_not_ready && (
        <p class="why">
          <Text value={node.why_not_ready} />
        </p>
      )}
      {node.reachable && (
        <Facts
          facts={[
            ["Leads", <Leads node={node} />],
            ["Connections", count(node.connections)],
            ["Room on disk", bytes(node.disk_room_bytes)],
            ["Started", <Time at={node.started_at} />],
            ["Version", node.version ?? NONE],
          ]}
        />
      )}
      {mayAct && <Actions node={node} />}
    </Card>
  );
}
