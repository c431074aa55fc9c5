import { useResource } from "../api/resource";
import type { Aspect, Guarantees, Level, Named } from "../api/types";
import { sentence } from "../lib/format";
import { useScope } from "../lib/route";
import { Badge, Card, type Tone } from "../ui/content";
import { Icon, type IconName } from "../ui/icon";
import { keyOf, QueueName } from "../ui/links";
import { Page, ScopeSelector } from "../ui/page";
import { PagedList } from "../ui/paged-list";
import { Empty, Loaded } from "../ui/states";
import type { Column } from "../ui/table";
import { Text } from "../ui/text";

const LOOKS: Record<Level, { tone: Tone; icon: IconName }> = {
  good: { tone: "good", icon: "good" },
  caution: { tone: "warn", icon: "alert" },
  weak: { tone: "bad", icon: "alert" },
  unknown: { tone: "plain", icon: "info" },
};

function Finding({ aspect }: { aspect: Aspect }) {
  return (
    <div>
      <Text value={aspect.finding} />
      {aspect.remedy && (
        <p class="remedy">
          Remedy: <Text value={aspect.remedy} />
        </p>
      )}
    </div>
  );
}

function Delivery({ of: { level, delivery } }: { of: Guarantees }) {
  return <Badge tone={LOOKS[level].tone}>{sentence(delivery)}</Badge>;
}

export function GuaranteesCard({ queue }: { queue: Named }) {
  const guarantees = useResource<Guarantees>(["guarantees", queue.vhost, queue.name]);
  return (
    <Card title="Guarantees" aside={guarantees.data && <Delivery of={guarantees.data} />}>
      <Loaded from={guarantees}>
        {({ aspects, weakest }) => (
          <ul class="aspects">
            {aspects.map((aspect) => {
              const { tone, icon } = LOOKS[aspect.level];
              const isWeakest = aspect.aspect === weakest?.aspect;
              return (
                <li key={aspect.aspect} class={`${tone} ${isWeakest ? "weakest" : ""}`}>
                  <Icon name={icon} />
                  <strong>
                    {sentence(aspect.aspect)}
                    <span class="unsighted">: {aspect.level}</span>
                    {isWeakest && <small>Weakest link</small>}
                  </strong>
                  <Finding aspect={aspect} />
                </li>
              );
            })}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}

const COLUMNS: Column<Guarantees>[] = [
  { title: "Queue", kind: "name", sort: "name", cell: (row) => <QueueName queue={row} /> },
  {
    title: "Delivery",
    sort: "delivery",
    cell: (row) => <span class="unbroken">{sentence(row.delivery)}</span>,
  },
  {
    title: "Level",
    sort: "severity",
    cell: ({ level }) => <Badge tone={LOOKS[level].tone}>{sentence(level)}</Badge>,
  },
  {
    title: "Weakest link",
    cell: ({ weakest }) =>
      weakest ? <Finding aspect={weakest} /> : <span class="faint">None</span>,
  },
];

export function GuaranteesPage() {
  return (
    <Page
      title="Guarantees"
      about="What each queue and subscription really gets, judged by the clients that use it."
      actions={<ScopeSelector />}
    >
      <PagedList
        stacks
        label="Guarantees"
        path={["guarantees", useScope()]}
        fields={["vhost", "name", "delivery", "level", "weakest"]}
        order={{ field: "severity", descending: true }}
        columns={COLUMNS}
        rowKey={keyOf}
        empty={<Empty icon="shield" title="No queues to judge yet" />}
      />
    </Page>
  );
}
