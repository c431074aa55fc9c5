import { change } from "../../api/client";
import type { Binding, Named, Queue } from "../../api/types";
import { plural } from "../../lib/format";
import { go, href } from "../../lib/route";
import { Check, Field, HostField, NameField, TextArea } from "../../ui/fields";
import { FormDialog, type Entries } from "../../ui/form";
import { queueHref } from "../../ui/links";
import { Pairs, readPairs } from "../../ui/pairs";
import { QueueSettings, readSetting } from "../../ui/queue-settings";
import { Code } from "../../ui/text";

export function CreateQueue() {
  async function create(entries: Entries) {
    const queue = { vhost: entries.text("vhost"), name: entries.text("name") };
    await change("PUT", ["queues", queue.vhost, queue.name], {
      durable: entries.has("durable"),
      arguments: readPairs(entries, readSetting),
    });
    go(queueHref(queue));
    return `The queue ${queue.name} is ready.`;
  }
  return (
    <FormDialog title="New queue" verb="Create" act={create}>
      <Field label="Name" name="name" required />
      <HostField />
      <Check label="Durable" name="durable" hint="It survives a restart." initial />
      <QueueSettings prefix="x-" />
    </FormDialog>
  );
}

export function SendMessage({ queue }: { queue: Named }) {
  async function send(entries: Entries) {
    const path = ["exchanges", queue.vhost, "amq.default", "publish"];
    const { routed } = await change<{ routed: boolean }>("POST", path, {
      routing_key: queue.name,
      payload: entries.text("body"),
      payload_encoding: "string",
      properties: {
        delivery_mode: entries.has("persistent") ? 2 : 1,
        message_id: entries.text("id") || undefined,
        content_type: entries.text("type") || undefined,
        headers: readPairs(entries),
      },
    });
    if (!routed) throw new Error("No queue took the message.");
    return `Sent a message to ${queue.name}.`;
  }
  return (
    <FormDialog title="Send a message" verb="Send" act={send}>
      <TextArea label="Body" name="body" />
      <div class="halves">
        <Field label="Message id" name="id" hint="To trace it by." />
        <Field label="Content type" name="type" />
      </div>
      <Check label="Persistent" name="persistent" hint="It survives a restart." initial />
      <Pairs
        legend="Headers"
        noun="header"
        hint='42 is a number and true a boolean. In quotes, "42" is text.'
      />
    </FormDialog>
  );
}

export function PurgeQueue({ queue }: { queue: Queue }) {
  async function purge() {
    await change("DELETE", ["queues", queue.vhost, queue.name, "contents"]);
    return `Purged ${queue.name}.`;
  }
  return (
    <FormDialog title="Purge this queue?" verb="Purge" destroys act={purge}>
      <p>
        Everything that waits in <Code value={queue.name} /> is removed for good: now{" "}
        <strong>{plural(queue.messages_ready ?? 0, "message")}</strong>. Those in flight stay.
      </p>
    </FormDialog>
  );
}

export function DeleteQueue({ queue }: { queue: Queue }) {
  async function remove() {
    await change("DELETE", ["queues", queue.vhost, queue.name]);
    go(href(["queues"]));
    return `Deleted ${queue.name}.`;
  }
  return (
    <FormDialog title="Delete this queue?" verb="Delete" destroys act={remove}>
      <p>
        <Code value={queue.name} /> is removed for good, with its bindings, its ledger and its{" "}
        <strong>{plural(queue.messages ?? 0, "message")}</strong>. It has{" "}
        {plural(queue.consumers, "consumer")}.
      </p>
    </FormDialog>
  );
}

export function Bind({ queue }: { queue: Named }) {
  async function bind(entries: Entries) {
    const exchange = entries.text("exchange");
    await change("POST", ["bindings", queue.vhost, "e", exchange, "q", queue.name], {
      routing_key: entries.text("key"),
      arguments: readPairs(entries),
    });
    return `Bound ${queue.name} to ${exchange}.`;
  }
  return (
    <FormDialog title="Bind to an exchange" verb="Bind" act={bind}>
      <NameField label="Exchange" name="exchange" of="exchanges" vhost={queue.vhost} required />
      <Field label="Routing key" name="key" />
      <Pairs legend="Arguments" noun="argument" hint="Such as x-selector, or headers to match." />
    </FormDialog>
  );
}

export function Unbind({ queue, binding }: { queue: Named; binding: Binding }) {
  const { source, properties_key: key } = binding;
  async function unbind() {
    await change("DELETE", ["bindings", queue.vhost, "e", source, "q", queue.name, key]);
    return `Removed the binding to ${source}.`;
  }
  return (
    <FormDialog title="Remove this binding?" verb="Unbind" destroys act={unbind}>
      <p>
        <Code value={queue.name} /> no longer gets what <Code value={source} /> routes by the key{" "}
        <Code value={binding.routing_key || '""'} />.
      </p>
    </FormDialog>
  );
}
