import { useResource } from "../api/resource";
import { useAlerts } from "../api/shared";
import type { Alert, DeadLetterQueue, Overview, Paged, Queue } from "../api/types";
import { HISTORY, Traffic } from "../charts/traffic";
import { bytes, count, duration, NONE, plural } from "../lib/format";
import { href } from "../lib/route";
import { Card, Notice, Tile } from "../ui/content";
import { keyOf, queueHref } from "../ui/links";
import { Page } from "../ui/page";
import { Empty, Loaded } from "../ui/states";
import { Table } from "../ui/table";
import { Text } from "../ui/text";
import { AlertList, worstTone } from "./alerts";
import { QUEUE_COLUMNS, QUEUE_FIELDS } from "./queues/list";

const SHOWN_ALERTS = 4;
const OLDEST_FIRST = {
  page: 1,
  page_size: 6,
  sort: "oldest_message_age_ms",
  sort_reverse: true,
  columns: QUEUE_FIELDS.join(),
};

/** This page is about the whole broker, and so are the lists that it leads to. */
const everywhere = (section: string) => href([section], { vhost: null });

function Health({ active }: { active: Alert[] }) {
  if (active.length === 0) {
    return (
      <Notice tone="good">
        <strong>All clear.</strong> No alert is active.
      </Notice>
    );
  }
  return (
    <Card
      title={plural(active.length, "active alert")}
      tone={worstTone(active)}
      aside={<a href={everywhere("alerts")}>All alerts</a>}
    >
      <AlertList alerts={active} limit={SHOWN_ALERTS} />
    </Card>
  );
}

function Tiles({ overview, oldest }: { overview: Overview; oldest: Queue | undefined }) {
  const { queue_totals: totals, object_totals: objects, disk } = overview;
  const desks = useResource<DeadLetterQueue[]>(["dead-letters"]).data;
  const holding = desks?.filter(({ messages }) => messages > 0);
  const active = useAlerts().data?.active ?? [];
  const toneOf = (kind: string) => worstTone(active.filter((alert) => alert.kind === kind));
  const counted = (value: number | undefined, noun: string) =>
    value === undefined ? undefined : plural(value, noun);
  return (
    <div class="tiles">
      <Tile
        label="Waiting"
        value={count(totals?.messages_ready)}
        note={counted(objects.queues, "queue")}
        tone={toneOf("depth")}
        to={everywhere("queues")}
      />
      <Tile
        label="In flight"
        value={count(totals?.messages_unacknowledged)}
        note={counted(objects.consumers, "consumer")}
      />
      <Tile
        label="Oldest message"
        value={duration(oldest?.oldest_message_age_ms)}
        note={oldest && <Text value={oldest.name} />}
        tone={toneOf("oldest_message")}
        to={oldest && queueHref(oldest)}
      />
      <Tile
        label="Dead letters"
        value={count(holding?.reduce((sum, { messages }) => sum + messages, 0))}
        note={holding?.length ? `in ${plural(holding.length, "queue")}` : undefined}
        tone={toneOf("dead_letters")}
        to={everywhere("dead-letters")}
      />
      <Tile label="Connections" value={count(objects.connections)} to={everywhere("connections")} />
      <Tile
        label="Disk free"
        value={disk ? bytes(disk.free_bytes) : NONE}
        note={disk && `of ${bytes(disk.total_bytes)}`}
        tone={toneOf("disk")}
      />
    </div>
  );
}

export function OverviewPage() {
  const overview = useResource<Overview>(["overview"], HISTORY);
  const queues = useResource<Paged<Queue>>(["queues"], OLDEST_FIRST);
  const alerts = useAlerts().data;
  const waiting = queues.data?.items.filter((queue) => queue.oldest_message_age_ms !== null) ?? [];
  // Dead letters are old by nature, and have a tile of their own.
  const oldest = waiting.find((queue) => !queue.is_dead_letter_queue);
  const about =
    overview.data &&
    `Waybill ${overview.data.product_version}, up for ${duration(overview.data.uptime)}`;

  return (
    <Page title="Overview" about={about ?? "Waybill"}>
      {alerts && <Health active={alerts.active} />}
      <Loaded from={overview}>
        {(data) => (
          <>
            <Tiles overview={data} oldest={oldest} />
            <Traffic lengths={data.queue_totals} stats={data.message_stats} />
          </>
        )}
      </Loaded>
      <Card title="Oldest messages" aside={<a href={everywhere("queues")}>All queues</a>}>
        <Loaded from={queues}>
          {() =>
            waiting.length > 0 ? (
              <Table label="Queues" columns={QUEUE_COLUMNS} rows={waiting} rowKey={keyOf} />
            ) : (
              <Empty icon="good" title="Every queue is empty" />
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
