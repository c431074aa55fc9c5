import { change } from "../../api/client";
import { Field } from "../../ui/fields";
import { FormDialog, type Entries } from "../../ui/form";
import { Code } from "../../ui/text";

export function AddNode() {
  async function add(entries: Entries) {
    const name = entries.text("name").trim();
    await change("PUT", ["cluster", "nodes", name]);
    return `Added ${name}. It gets its votes as it catches up.`;
  }
  return (
    <FormDialog title="Add a node" verb="Add" act={add}>
      <p>
        Start it first, with an empty data directory, the cluster's secret, and --peers that include
        itself. It is then sent a copy of everything.
      </p>
      <Field label="Peer address" name="name" hint="Such as 10.0.0.4:25672." required />
    </FormDialog>
  );
}

export function DrainNode({ name }: { name: string }) {
  async function drain() {
    await change("PUT", ["cluster", "nodes", name, "drain"]);
    return `Draining ${name}.`;
  }
  return (
    <FormDialog title="Drain this node?" verb="Drain" act={drain}>
      <p>
        <Code value={name} /> sends its clients to other nodes, and keeps its copies and its votes.
      </p>
      <p>
        The virtual hosts that it leads move. All their clients reconnect, and their{" "}
        <strong>transient messages and non-durable queues are lost</strong>.
      </p>
    </FormDialog>
  );
}

export function UndrainNode({ name }: { name: string }) {
  async function undrain() {
    await change("DELETE", ["cluster", "nodes", name, "drain"]);
    return `${name} is back in service.`;
  }
  return (
    <FormDialog title="Put this node back into service?" verb="Undrain" act={undrain}>
      <p>
        <Code value={name} /> takes clients again, and virtual hosts may move to it.
      </p>
    </FormDialog>
  );
}

export function RemoveNode({ name }: { name: string }) {
  async function remove(entries: Entries) {
    if (entries.text("name").trim() !== name) throw new Error("That is not its address.");
    await change("DELETE", ["cluster", "nodes", name]);
    return `Removed ${name}. Stop it once no journal lists it.`;
  }
  return (
    <FormDialog title="Remove this node?" verb="Remove" destroys act={remove}>
      <p>
        <Code value={name} /> gives up its clients and its votes, and every journal has{" "}
        <strong>one copy fewer</strong>. To replace a node that works, add the new one first.
      </p>
      <Field label="Type its address to confirm" name="name" required />
    </FormDialog>
  );
}
