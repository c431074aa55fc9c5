import { change } from "../api/client";
import { useRole } from "../api/session";
import type { Branch } from "../api/types";
import { count, duration } from "../lib/format";
import { useScope } from "../lib/route";
import { Button } from "../ui/button";
import { Badge } from "../ui/content";
import { openDialog } from "../ui/dialog";
import { Field } from "../ui/fields";
import { FormDialog, type Entries } from "../ui/form";
import { HostNote, Link, queueHref } from "../ui/links";
import { Page, ScopeSelector } from "../ui/page";
import { PagedList } from "../ui/paged-list";
import { Empty } from "../ui/states";
import type { Column } from "../ui/table";
import { Code, shorten, Text } from "../ui/text";

const STEPS = {
  commit: {
    verb: "Commit",
    past: "Committed",
    effect: "Its messages are sent, and those that it has consumed are gone.",
  },
  rollback: {
    verb: "Roll back",
    past: "Rolled back",
    effect: "Its messages are never sent, and those that it has consumed are delivered again.",
  },
};

function Decide({ branch, step }: { branch: Branch; step: keyof typeof STEPS }) {
  const { verb, past, effect } = STEPS[step];
  async function decide(entries: Entries) {
    await change("POST", ["xa", branch.vhost, branch.xid, step], {
      reason: entries.text("reason"),
    });
    return `${past} the branch.`;
  }
  return (
    <FormDialog title={`${verb} this branch?`} verb={verb} destroys act={decide}>
      <p>
        <Code value={branch.xid} />
      </p>
      <p>
        {effect} Find out first what became of the transaction's other branches: if its coordinator
        has decided otherwise, <strong>the transaction is half done</strong>.
      </p>
      <Field label="Reason" name="reason" hint="For the audit log." required />
    </FormDialog>
  );
}

function Forget({ branch }: { branch: Branch }) {
  async function forget() {
    await change("DELETE", ["xa", branch.vhost, branch.xid]);
    return "Forgot the branch.";
  }
  return (
    <FormDialog title="Forget this branch?" verb="Forget" destroys act={forget}>
      <p>
        <Code value={branch.xid} />
      </p>
      <p>If its coordinator comes back, it will not learn what was decided here.</p>
    </FormDialog>
  );
}

function State({ branch: { state, decided_by } }: { branch: Branch }) {
  if (state === "in_doubt") return <Badge tone="warn">In doubt</Badge>;
  return (
    <Text value={`${state === "committed" ? "Committed" : "Rolled back"} by ${decided_by ?? ""}`} />
  );
}

const COLUMNS: Column<Branch>[] = [
  {
    title: "Xid",
    kind: "name",
    cell: ({ xid, vhost }) => (
      <>
        <span title={xid}>
          <Code value={shorten(xid, 48)} />
        </span>
        <HostNote vhost={vhost} />
      </>
    ),
  },
  { title: "State", sort: "state", cell: (branch) => <State branch={branch} /> },
  { title: "Age", kind: "figure", sort: "age_ms", cell: ({ age_ms }) => duration(age_ms) },
  { title: "User", sort: "user", cell: ({ user }) => <Text value={user} /> },
  { title: "Sends", kind: "figure", cell: ({ sends }) => count(sends) },
  { title: "Acknowledges", kind: "figure", cell: ({ acknowledges }) => count(acknowledges) },
  {
    title: "From",
    cell: ({ vhost, queues }) =>
      queues.map((name) => (
        <div key={name}>
          <Link to={queueHref({ vhost, name })} text={name} />
        </div>
      )),
  },
];

const ACTIONS: Column<Branch> = {
  title: "Actions",
  kind: "actions",
  cell: (branch) =>
    branch.state === "in_doubt" ? (
      <div class="actions">
        <Button onClick={() => openDialog(<Decide branch={branch} step="commit" />)}>Commit</Button>
        <Button onClick={() => openDialog(<Decide branch={branch} step="rollback" />)}>
          Roll back
        </Button>
      </div>
    ) : (
      <Button onClick={() => openDialog(<Forget branch={branch} />)}>Forget</Button>
    ),
};

export function TransactionsPage() {
  const mayDecide = useRole("administrator");
  return (
    <Page
      title="Transactions"
      about="XA branches that are prepared, and wait for their coordinator's decision."
      actions={<ScopeSelector />}
    >
      <PagedList<Branch>
        label="Prepared branches"
        path={["xa", useScope()]}
        order={{ field: "age_ms", descending: true }}
        filterBy="Xid"
        columns={mayDecide ? [...COLUMNS, ACTIONS] : COLUMNS}
        rowKey={({ vhost, xid }) => JSON.stringify([vhost, xid])}
        empty={<Empty icon="good" title="No transaction is in doubt" />}
      />
    </Page>
  );
}
