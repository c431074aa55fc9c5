import { useResource } from "../../api/resource";
import type { DeadLetterQueue } from "../../api/types";
import { count, duration } from "../../lib/format";
import { useScope } from "../../lib/route";
import { Badge, Card } from "../../ui/content";
import { deskHref, keyOf, QueueName } from "../../ui/links";
import { Page, ScopeSelector } from "../../ui/page";
import { Empty, Loaded } from "../../ui/states";
import { Figure, LongTable, type Column } from "../../ui/table";
import { Text } from "../../ui/text";

const COLUMNS: Column<DeadLetterQueue>[] = [
  {
    title: "Queue",
    kind: "name",
    cell: (queue) => <QueueName queue={queue} to={deskHref(queue)} />,
  },
  {
    title: "Owner",
    minor: true,
    cell: ({ owner }) => (owner ? <Text value={owner} /> : <span class="faint">Nobody</span>),
  },
  {
    title: "Dead letters",
    kind: "figure",
    cell: ({ messages }) =>
      messages ? <Badge tone="warn">{count(messages)}</Badge> : <Figure value={0} as={count} />,
  },
  {
    title: "Oldest",
    kind: "figure",
    cell: (queue) => <Figure value={queue.oldest_message_age_ms} as={duration} />,
  },
  {
    title: "Consumers",
    kind: "figure",
    minor: true,
    cell: (queue) => <Figure value={queue.consumers} as={count} />,
  },
];

export function DeadLettersPage() {
  const queues = useResource<DeadLetterQueue[]>(["dead-letters", useScope()]);
  return (
    <Page
      title="Dead letters"
      about="Messages that were rejected, expired, pushed out or delivered too often."
      actions={<ScopeSelector />}
    >
      <Card>
        <Loaded from={queues}>
          {(rows) =>
            rows.length > 0 ? (
              <LongTable
                label="Dead-letter queues"
                columns={COLUMNS}
                rows={rows.toSorted((a, b) => b.messages - a.messages)}
                rowKey={keyOf}
              />
            ) : (
              <Empty icon="good" title="No dead letters">
                A queue is listed here when another sends its dead letters to it.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
