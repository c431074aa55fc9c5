import { useMemo } from "preact/hooks";
import { ONCE, refresh, useResource, type Resource } from "../../api/resource";
import { useOneHost } from "../../api/shared";
import type { Binding, Exchange, Queue } from "../../api/types";
import { amend, go, href, useRoute, useScope } from "../../lib/route";
import { Button, LinkButton } from "../../ui/button";
import { Card } from "../../ui/content";
import { Icon } from "../../ui/icon";
import { queueHref } from "../../ui/links";
import { HostSelector, Page } from "../../ui/page";
import { Search } from "../../ui/search";
import { Empty, Loaded } from "../../ui/states";
import { Text } from "../../ui/text";
import { Diagram } from "./diagram";
import { placeId, Topology, type Place } from "./topology";

const SUGGESTIONS = 24;

/** Fetched once and not polled, because it is the one view that needs every queue and binding. */
function useTopology(vhost: string): Resource<Topology> {
  const useAll = <T,>(list: string, columns: string) =>
    useResource<T[]>([list, vhost], { columns }, ONCE);
  const exchanges = useAll<Exchange>("exchanges", "name,type,arguments");
  const bindings = useAll<Binding>("bindings", "source,destination,destination_type,routing_key");
  const queues = useAll<Queue>(
    "queues",
    "name,messages_ready,consumers,dead_letter_exchange,dead_letter_routing_key",
  );
  const isStale = exchanges.isStale || queues.isStale || bindings.isStale;
  const data = useMemo(() => {
    if (isStale || !exchanges.data || !queues.data || !bindings.data) return undefined;
    return new Topology(exchanges.data, queues.data, bindings.data);
  }, [isStale, exchanges.data, queues.data, bindings.data]);
  return { data, error: exchanges.error ?? queues.error ?? bindings.error, isStale };
}

interface Props {
  topology: Topology;
  vhost: string;
  filter: string;
}

function Everything({ topology, vhost, filter }: Props) {
  const graph = useMemo(() => topology.whole(), [topology]);
  if (graph && !filter) {
    if (graph.places.length > 0) return <Diagram graph={graph} vhost={vhost} />;
    return (
      <Empty icon="routing" title="Nothing is bound yet">
        Messages reach queues by their names alone, through the default exchange.
      </Empty>
    );
  }
  const places = topology.search(filter).slice(0, SUGGESTIONS);
  if (places.length === 0) return <Empty icon="search" title="No name matches" />;
  return (
    <div class="suggestions">
      {!filter && <p>There is too much to draw at once. Start from one of the best connected:</p>}
      <ul>
        {places.map(({ id, kind, name, note }) => (
          <li key={id}>
            <a href={href(["routing", vhost, kind, name])}>
              <Icon name={kind === "queue" ? "queue" : "routing"} />
              <Text value={name} /> <small>{note}</small>
            </a>
          </li>
        ))}
      </ul>
    </div>
  );
}

function Around({ topology, vhost, filter, focus }: Props & { focus: Place }) {
  const graph = useMemo(() => topology.around(focus, filter), [topology, focus, filter]);
  return <Diagram graph={graph} focus={focus} vhost={vhost} />;
}

export function RoutingPage(props: { vhost?: string; kind?: string; name?: string }) {
  const { kind = "", name } = props;
  const scope = useScope();
  const vhost = useOneHost(props.vhost ?? scope);
  const filter = useRoute().query.filter ?? "";
  const resource = useTopology(vhost);

  function view(topology: Topology) {
    const shared = { topology, vhost, filter };
    if (!name) return <Everything {...shared} />;
    const focus = topology.places.get(placeId(kind, name));
    return focus ? <Around {...shared} focus={focus} /> : <Empty icon="search" title="Not found" />;
  }

  return (
    <Page
      title={name ?? "Routing"}
      parent={name ? { title: "Routing", to: href(["routing", vhost]) } : undefined}
      about={
        name
          ? "Where its messages come from, and where they can go."
          : "How messages travel from exchanges to queues, and where dead letters go."
      }
      actions={
        <>
          <HostSelector value={vhost} onChange={(host) => go(href(["routing", host]))} />
          {name && kind === "queue" && (
            <LinkButton icon="queue" to={queueHref({ vhost, name })}>
              Open queue
            </LinkButton>
          )}
        </>
      }
    >
      <Card>
        <div class="toolbar">
          <Search
            label={name ? "Filter its neighbours by name or key" : "Find an exchange or a queue"}
            value={filter}
            onSearch={(text) => amend({ filter: text })}
          />
          <Button onClick={refresh}>Refresh</Button>
        </div>
        <Loaded from={resource}>{view}</Loaded>
      </Card>
    </Page>
  );
}
