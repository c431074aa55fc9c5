import { ONCE, refresh, useResource } from "../../api/resource";
import { useOneHost } from "../../api/shared";
import type { Trace } from "../../api/types";
import { go, href, useScope } from "../../lib/route";
import { Button } from "../../ui/button";
import { Card, Notice, Time } from "../../ui/content";
import { HostSelector, Page } from "../../ui/page";
import { Search } from "../../ui/search";
import { Empty, Loaded } from "../../ui/states";
import { Text } from "../../ui/text";
import { Timeline } from "./timeline";

function NothingFound({ history }: Pick<Trace, "history">) {
  return (
    <Card>
      <Empty icon="search" title="No message with this id is on record">
        {history.enabled && history.since && (
          <>
            The history goes back to <Time at={history.since} />.{" "}
          </>
        )}
        A message that is not persistent is traced only in a queue with the setting trace. Check the
        virtual host, too.
      </Empty>
    </Card>
  );
}

function Findings({ trace: { history, messages, more }, vhost }: { trace: Trace; vhost: string }) {
  return (
    <>
      {!history.enabled && (
        <Notice tone="info">History is turned off, so finished messages cannot be traced.</Notice>
      )}
      {history.problems.map((problem) => (
        <Notice key={problem} tone="bad">
          This trace may be incomplete: <Text value={problem} />
        </Notice>
      ))}
      {messages.length === 0 && <NothingFound history={history} />}
      {messages.map((message, index) => (
        <Timeline key={index} message={message} vhost={vhost} />
      ))}
      {more && <Notice tone="info">There is more on record for this id than is shown.</Notice>}
    </>
  );
}

export function TracePage({ vhost: wanted, id }: { vhost?: string; id?: string }) {
  const scope = useScope();
  const vhost = useOneHost(wanted ?? scope);
  const trace = useResource<Trace>(id ? ["trace", vhost, id] : null, {}, ONCE);
  const open = (host: string, text?: string) => go(href(["trace", host, ...(text ? [text] : [])]));

  function search(text: string) {
    if (text === id) refresh();
    else if (text) open(vhost, text);
  }

  return (
    <Page
      title="Trace"
      about="Who sent a message, where it went, each delivery, and how it ended."
      actions={<HostSelector value={vhost} onChange={(host) => open(host, id)} />}
    >
      <div class="toolbar bare">
        <Search
          waitsForEnter
          label="Message id, correlation id or duplicate id"
          value={id ?? ""}
          onSearch={(text) => search(text.trim())}
        />
        {id && <Button onClick={refresh}>Refresh</Button>}
      </div>
      {id ? (
        <Loaded from={trace}>{(data) => <Findings trace={data} vhost={vhost} />}</Loaded>
      ) : (
        <Card>
          <Empty icon="trace" title="Where is my message?">
            Give one of its ids, or follow the Trace link beside any message in a queue.
          </Empty>
        </Card>
      )}
    </Page>
  );
}
