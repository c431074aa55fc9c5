// What a queue is attached to, and how it is set up.

import { ONCE, useResource } from "../../api/resource";
import type { Binding, Consumer, Named, Queue } from "../../api/types";
import { count } from "../../lib/format";
import { href } from "../../lib/route";
import { Button, LinkButton } from "../../ui/button";
import { Badge, Card, Chips, Facts, factsOf } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Link, routingHref } from "../../ui/links";
import { Empty, Loaded } from "../../ui/states";
import { LongTable, type Column } from "../../ui/table";
import { Code, Text } from "../../ui/text";
import { Bind, Unbind } from "./dialogs";

const CONSUMER_COLUMNS: Column<Consumer>[] = [
  {
    title: "Consumer",
    kind: "name",
    cell: (consumer) => (
      <>
        <Text value={consumer.consumer_tag} />{" "}
        {consumer.active === false && <Badge>Standing by</Badge>}{" "}
        <Chips table={consumer.arguments} />
      </>
    ),
  },
  {
    title: "Connection",
    cell: ({ channel_details: { connection_name: name } = {} }) =>
      name && <Link to={href(["connections"], { name })} text={name} />,
  },
  { title: "User", cell: (consumer) => <Text value={consumer.channel_details?.user ?? ""} /> },
  {
    title: "Acknowledges",
    cell: (consumer) => (consumer.ack_required ? "Yes" : <Badge tone="warn">No: auto-ack</Badge>),
  },
  {
    title: "Prefetch",
    kind: "figure",
    cell: ({ prefetch_count: prefetch }) => (prefetch ? count(prefetch) : "No limit"),
  },
];

export function Consumers({ consumers }: { consumers: Consumer[] }) {
  return (
    <Card title="Consumers">
      {consumers.length > 0 ? (
        <LongTable
          stacks
          label="Consumers"
          columns={CONSUMER_COLUMNS}
          rows={consumers}
          rowKey={(consumer) => JSON.stringify([consumer.consumer_tag, consumer.channel_details])}
        />
      ) : (
        <Empty icon="connection" title="Nobody is consuming from this queue" />
      )}
    </Card>
  );
}

export function Bindings({ queue }: { queue: Named }) {
  const { vhost, name } = queue;
  const bindings = useResource<Binding[]>(["queues", vhost, name, "bindings"], {}, ONCE);
  const columns: Column<Binding>[] = [
    {
      title: "Exchange",
      kind: "name",
      cell: ({ source }) =>
        source ? (
          <Link to={routingHref("exchange", { vhost, name: source })} text={source} />
        ) : (
          "The default exchange"
        ),
    },
    { title: "Routing key", cell: (binding) => <Code value={binding.routing_key} /> },
    { title: "Arguments", cell: (binding) => <Chips table={binding.arguments} /> },
    {
      title: "Actions",
      kind: "actions",
      cell: (binding) =>
        binding.source && (
          <Button onClick={() => openDialog(<Unbind queue={queue} binding={binding} />)}>
            Unbind
          </Button>
        ),
    },
  ];
  const actions = (
    <div class="actions">
      <LinkButton icon="routing" to={routingHref("queue", queue)}>
        Diagram
      </LinkButton>
      <Button icon="plus" onClick={() => openDialog(<Bind queue={queue} />)}>
        Bind
      </Button>
    </div>
  );
  return (
    <Card title="Bindings" aside={actions}>
      <Loaded from={bindings}>
        {(rows) => (
          <LongTable
            stacks
            label="Bindings"
            columns={columns}
            rows={rows}
            rowKey={(binding) => JSON.stringify([binding.source, binding.properties_key])}
          />
        )}
      </Loaded>
    </Card>
  );
}

export function Settings({ queue }: { queue: Queue }) {
  const { policy, vhost } = queue;
  const declared = factsOf(queue.arguments);
  return (
    <div class="halves">
      <Card
        title="Policy"
        aside={policy && <Link to={href(["policies"], { vhost })} text={policy} />}
      >
        {policy ? (
          <Facts facts={factsOf(queue.effective_policy_definition)} />
        ) : (
          <Empty icon="policy" title="No policy applies">
            A policy changes a queue's settings while it runs.
          </Empty>
        )}
      </Card>
      <Card title="Arguments">
        {declared.length > 0 ? (
          <Facts facts={declared} />
        ) : (
          <Empty icon="queue" title="It was declared without arguments" />
        )}
      </Card>
    </div>
  );
}
