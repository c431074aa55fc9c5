import { useResource } from "../../api/resource";
import { useRole } from "../../api/session";
import type { Cluster } from "../../api/types";
import { Button } from "../../ui/button";
import { Card, Notice } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Page } from "../../ui/page";
import { Empty, Loaded } from "../../ui/states";
import { AddNode } from "./dialogs";
import { Journals } from "./journals";
import { NodeCard } from "./node";

/** Elections and handovers take a second or two. */
const POLL_MS = 2000;

function Verdict({ cluster }: { cluster: Cluster }) {
  if (!cluster.has_quorum) {
    return (
      <Notice tone="bad">
        <strong>There is no quorum.</strong> A journal confirms nothing until a majority of its
        nodes reach one another.
      </Notice>
    );
  }
  return cluster.can_lose_node ? (
    <Notice tone="good">
      <strong>Any one node can fail.</strong> Every journal has more copies caught up than a
      majority needs.
    </Notice>
  ) : (
    <Notice tone="warn">
      <strong>No further node can fail.</strong> There is a quorum, but a journal has no copy to
      spare.
    </Notice>
  );
}

function Members({ cluster }: { cluster: Cluster }) {
  return (
    <>
      <Verdict cluster={cluster} />
      <div class="nodes">
        {cluster.nodes.map((node) => (
          <NodeCard key={node.name} node={node} isAnswering={node.name === cluster.node} />
        ))}
      </div>
      <Journals cluster={cluster} />
    </>
  );
}

function SingleNode() {
  return (
    <Card>
      <Empty icon="cluster" title="This is a single node">
        It has the only copy of its messages. To make it a cluster, restart it with --peers beside
        two empty nodes.
      </Empty>
    </Card>
  );
}

export function ClusterPage() {
  const cluster = useResource<Cluster>(["cluster"], {}, POLL_MS);
  const mayAdd = useRole("administrator") && cluster.data?.clustered;
  return (
    <Page
      title="Cluster"
      about="Every node stores everything, and each virtual host runs on the node that leads it."
      actions={
        mayAdd && (
          <Button look="primary" icon="plus" onClick={() => openDialog(<AddNode />)}>
            Add node
          </Button>
        )
      }
    >
      <Loaded from={cluster}>
        {(data) => (data.clustered ? <Members cluster={data} /> : <SingleNode />)}
      </Loaded>
    </Page>
  );
}
