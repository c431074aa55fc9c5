// Moving, replaying and discarding. Each is one transaction in the broker.

import { change } from "../../api/client";
import type { Choice, Named, Outcome } from "../../api/types";
import { count, plural, causeName } from "../../lib/format";
import { Button } from "../../ui/button";
import { Facts } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Field, NameField } from "../../ui/fields";
import { FormDialog, type Entries } from "../../ui/form";
import { Code } from "../../ui/text";
import type { Toast } from "../../ui/toast";

interface Target {
  queue: Named;
  choice: Choice;
}

function report(verb: string, outcome: Outcome): Toast {
  const { count: done, more, delayed, left, left_count: stayed } = outcome;
  const sentences = [`${verb} ${plural(done, "message")}.`];
  if (left[0]) sentences.push(`${count(stayed)} stayed: ${left[0].reason}.`);
  if (delayed) sentences.push(`${plural(delayed, "delayed message")} stayed.`);
  if (more) sentences.push("More match than one transaction takes: do it again for the rest.");
  return { text: sentences.join(" "), needsAttention: done === 0 || sentences.length > 1 };
}

function Chosen({ queue, choice: { ids, selector, origin, cause, all } }: Target) {
  return (
    <Facts
      facts={[
        ["From", <Code value={queue.name} />],
        ["Messages", ids ? `${count(ids.length)} selected` : all ? "All" : "All that match"],
        ["Selector", selector && <Code value={selector} />],
        ["Origin", origin && <Code value={origin} />],
        ["Cause", cause && causeName(cause)],
      ]}
    />
  );
}

function Move({ queue, choice }: Target) {
  async function move(entries: Entries) {
    const path = ["queues", queue.vhost, queue.name, "move"];
    const body = { ...choice, to: entries.text("to") };
    return report("Moved", await change<Outcome>("POST", path, body));
  }
  return (
    <FormDialog title="Move messages" verb="Move" act={move}>
      <Chosen queue={queue} choice={choice} />
      <NameField label="To the queue" name="to" of="queues" vhost={queue.vhost} required />
    </FormDialog>
  );
}

export function Replay({ queue, choice }: Target) {
  async function replay() {
    const path = ["dead-letters", queue.vhost, queue.name, "replay"];
    return report("Replayed", await change<Outcome>("POST", path, choice));
  }
  return (
    <FormDialog title="Replay dead letters?" verb="Replay" act={replay}>
      <Chosen queue={queue} choice={choice} />
      <p>Each goes back to the queue in which it died, and is delivered again.</p>
    </FormDialog>
  );
}

export function Discard({ queue, choice }: Target) {
  async function discard(entries: Entries) {
    const path = ["dead-letters", queue.vhost, queue.name, "discard"];
    const body = { ...choice, reason: entries.text("reason") };
    return report("Discarded", await change<Outcome>("POST", path, body));
  }
  return (
    <FormDialog title="Discard dead letters?" verb="Discard" destroys act={discard}>
      <Chosen queue={queue} choice={choice} />
      <Field
        label="Reason"
        name="reason"
        hint="The messages are gone for good. The audit log keeps the reason."
        required
      />
    </FormDialog>
  );
}

export function Acts(props: Target & { extent?: string; isDesk?: boolean; disabled?: boolean }) {
  const { queue, choice, extent, isDesk, disabled } = props;
  const opening = (Act: typeof Move) => ({
    disabled,
    onClick: () => openDialog(<Act queue={queue} choice={choice} />),
  });
  return (
    <>
      {isDesk && (
        <Button icon="replay" look="primary" {...opening(Replay)}>
          Replay {extent}
        </Button>
      )}
      <Button icon="move" {...opening(Move)}>
        Move {extent}
      </Button>
      {isDesk && (
        <Button icon="trash" look="danger" {...opening(Discard)}>
          Discard {extent}
        </Button>
      )}
    </>
  );
}
