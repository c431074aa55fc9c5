import { change } from "../../api/client";
import { useResource } from "../../api/resource";
import type { Named, Queue } from "../../api/types";
import { HISTORY, Traffic } from "../../charts/traffic";
import { count, duration } from "../../lib/format";
import { href, useRoute } from "../../lib/route";
import { Button, LinkButton } from "../../ui/button";
import { Badge, Card, Notice, Tile } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { deskHref, queueHref } from "../../ui/links";
import { Page } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { Text } from "../../ui/text";
import { attempt } from "../../ui/toast";
import { AlertList, useAlertsOf } from "../alerts";
import { GuaranteesCard } from "../guarantees";
import { LedgerCard } from "../ledger";
import { MessageBrowser } from "../messages/browser";
import { DeleteQueue, PurgeQueue, SendMessage } from "./dialogs";
import { Bindings, Consumers, Settings } from "./wiring";

const POLL_MS = 2500;
const TABS = { summary: "Summary", messages: "Messages", setup: "Bindings and policy" };

function Actions({ queue }: { queue: Queue }) {
  const { vhost, name, paused } = queue;
  const togglePause = () =>
    attempt(
      change("PUT", ["queues", vhost, name, "paused"], { paused: !paused }),
      `${paused ? "Resumed" : "Paused"} ${name}.`,
    );
  return (
    <>
      {queue.is_dead_letter_queue && (
        <LinkButton icon="letter" to={deskHref(queue)}>
          Dead letters
        </LinkButton>
      )}
      <Button icon="send" onClick={() => openDialog(<SendMessage queue={queue} />)}>
        Send
      </Button>
      <Button icon={paused ? "play" : "pause"} onClick={togglePause}>
        {paused ? "Resume" : "Pause"}
      </Button>
      <Button look="danger" onClick={() => openDialog(<PurgeQueue queue={queue} />)}>
        Purge
      </Button>
      <Button look="danger" onClick={() => openDialog(<DeleteQueue queue={queue} />)}>
        Delete
      </Button>
    </>
  );
}

function Traits({ queue }: { queue: Queue }) {
  return (
    <>
      <Text
        value={`Virtual host ${queue.vhost}${queue.owner ? ` · owned by ${queue.owner}` : ""}`}
      />{" "}
      <Badge>{queue.durable ? "Durable" : "Not durable"}</Badge>{" "}
      {queue.exclusive && <Badge>Exclusive</Badge>}{" "}
      {queue.auto_delete && <Badge>Auto-delete</Badge>}
    </>
  );
}

function Details({ queue }: { queue: Queue }) {
  const wanted = useRoute().query.tab ?? "";
  const tab = Object.hasOwn(TABS, wanted) ? wanted : "summary";
  const alerts = useAlertsOf(queue);
  return (
    <>
      {queue.paused && (
        <Notice tone="info">
          <strong>This queue is paused.</strong> It takes messages, and delivers none.
        </Notice>
      )}
      {alerts.length > 0 && (
        <Card>
          <AlertList alerts={alerts} />
        </Card>
      )}
      <div class="tiles four">
        <Tile label="Waiting" value={count(queue.messages_ready)} />
        <Tile label="In flight" value={count(queue.messages_unacknowledged)} />
        <Tile label="Oldest message" value={duration(queue.oldest_message_age_ms)} />
        <Tile label="Consumers" value={count(queue.consumers)} />
      </div>
      <nav class="tabs" aria-label="This queue">
        {Object.entries(TABS).map(([key, title]) => (
          <a key={key} href={queueHref(queue, { tab: key })} aria-current={key === tab}>
            {title}
          </a>
        ))}
      </nav>
      {/* Kept while hidden, because its lines are made of the polls that it has seen. */}
      <div hidden={tab !== "summary"}>
        <Traffic lengths={queue} stats={queue.message_stats} />
      </div>
      {tab === "summary" && (
        <>
          <div class="halves uneven">
            <GuaranteesCard queue={queue} />
            <LedgerCard ledger={queue.ledger} />
          </div>
          <Consumers consumers={queue.consumer_details ?? []} />
        </>
      )}
      {tab === "messages" && <MessageBrowser queue={queue} />}
      {tab === "setup" && (
        <>
          <Bindings queue={queue} />
          <Settings queue={queue} />
        </>
      )}
    </>
  );
}

export function QueuePage({ vhost, name }: Named) {
  const queue = useResource<Queue>(["queues", vhost, name], HISTORY, POLL_MS);
  return (
    <Page
      title={name}
      parent={{ title: "Queues", to: href(["queues"]) }}
      about={queue.data && <Traits queue={queue.data} />}
      actions={queue.data && <Actions queue={queue.data} />}
    >
      <Loaded from={queue}>{(data) => <Details queue={data} />}</Loaded>
    </Page>
  );
}
