import { ONCE, useResource } from "../../api/resource";
import type { Death, Message, Messages, Named } from "../../api/types";
import { bytes, count, plural, causeName } from "../../lib/format";
import { LinkButton } from "../../ui/button";
import { Facts, factsOf, Notice, Time } from "../../ui/content";
import { Dialog } from "../../ui/dialog";
import { Link, queueHref, traceHref } from "../../ui/links";
import { Empty, Loaded } from "../../ui/states";
import { Code, shorten } from "../../ui/text";
import { Acts } from "./acts";
import { Body } from "./body";

const SHOWN_BYTES = 64 << 10;
const TITLE_CHARACTERS = 60;

export function nameOf({ properties: { message_id: given }, id }: Message): string {
  return typeof given === "string" && given ? given : `#${id}`;
}

function DeathNotice({ death, vhost }: { death: Death; vhost: string }) {
  return (
    <Notice tone="warn">
      <strong>{causeName(death.reason)}</strong> in{" "}
      <Link to={queueHref({ vhost, name: death.queue })} text={death.queue} /> at{" "}
      <Time at={death.at} />
      {death.count > 1 && `, ${plural(death.count, "time")}`}
    </Notice>
  );
}

function Contents({ message, vhost }: { message: Message; vhost: string }) {
  const { headers, ...properties } = message.properties;
  const sections = { Headers: factsOf(headers), Properties: factsOf(properties) };
  return (
    <>
      {message.deaths.map((death, index) => (
        <DeathNotice key={index} death={death} vhost={vhost} />
      ))}
      <Body message={message} />
      {message.payload_truncated && (
        <small>
          The first {bytes(SHOWN_BYTES)} of {bytes(message.payload_bytes)}.
        </small>
      )}
      {Object.entries(sections).map(
        ([title, facts]) =>
          facts.length > 0 && (
            <section key={title}>
              <h3>{title}</h3>
              <Facts facts={facts} />
            </section>
          ),
      )}
      <section>
        <h3>Delivery</h3>
        <Facts
          facts={[
            ["Broker's id", <Code value={`#${message.id}`} />],
            ["Arrived", <Time at={message.arrived} precise />],
            ["Protocol", message.protocol],
            ["Exchange", message.exchange ? <Code value={message.exchange} /> : "The default"],
            ["Routing key", message.routing_key && <Code value={message.routing_key} />],
            ["Persistent", message.persistent ? "Yes" : "No"],
            ["Delivery count", count(message.delivery_count)],
            ["Size", bytes(message.payload_bytes)],
          ]}
        />
      </section>
    </>
  );
}

export function Inspector({ queue, id, isDesk }: { queue: Named; id: string; isDesk?: boolean }) {
  const { vhost, name } = queue;
  const query = { id, truncate: SHOWN_BYTES };
  const found = useResource<Messages>(["queues", vhost, name, "messages"], query, ONCE);
  const message = found.data?.items[0];
  return (
    <Dialog title={message ? shorten(nameOf(message), TITLE_CHARACTERS) : "Message"} look="sheet">
      {() => (
        <>
          <div class="dialog-body">
            <Loaded from={found}>
              {() =>
                message ? (
                  <Contents message={message} vhost={vhost} />
                ) : (
                  <Empty icon="trace" title="This message no longer waits here">
                    Its trace says where it went.
                  </Empty>
                )
              }
            </Loaded>
          </div>
          <footer>
            <LinkButton icon="trace" to={traceHref(vhost, message?.trace_id ?? `#${id}`)}>
              Trace
            </LinkButton>
            <Acts queue={queue} choice={{ ids: [id] }} isDesk={isDesk} disabled={!message} />
          </footer>
        </>
      )}
    </Dialog>
  );
}
