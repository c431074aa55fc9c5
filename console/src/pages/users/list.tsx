import type { User } from "../../api/types";
import { sentence } from "../../lib/format";
import { href } from "../../lib/route";
import { Button } from "../../ui/button";
import { Badge } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Link } from "../../ui/links";
import { Page } from "../../ui/page";
import { PagedList } from "../../ui/paged-list";
import { Empty } from "../../ui/states";
import type { Column } from "../../ui/table";
import { Text } from "../../ui/text";
import { CreateUser } from "./dialogs";

export function Roles({ user: { tags } }: { user: User }) {
  if (tags.length === 0) return <span class="faint">Messaging only</span>;
  return (
    <span class="chips">
      {tags.map((tag) => (
        <Badge key={tag} tone={tag === "administrator" ? "info" : "plain"}>
          <Text value={sentence(tag)} />
        </Badge>
      ))}
    </span>
  );
}

const COLUMNS: Column<User>[] = [
  {
    title: "User",
    kind: "name",
    sort: "name",
    cell: ({ name }) => <Link to={href(["users", name])} text={name} />,
  },
  { title: "Roles", cell: (user) => <Roles user={user} /> },
  {
    title: "Defined in",
    minor: true,
    cell: ({ source }) => (source === "settings" ? "The settings" : "The data directory"),
  },
];

export function UsersPage() {
  return (
    <Page
      title="Users"
      about="Who may log in, on any protocol, and what each may do."
      actions={
        <Button look="primary" icon="plus" onClick={() => openDialog(<CreateUser />)}>
          New user
        </Button>
      }
    >
      <PagedList
        label="Users"
        path={["users"]}
        fields={["name", "tags", "source"]}
        order={{ field: "name", descending: false }}
        columns={COLUMNS}
        rowKey={({ name }) => name}
        empty={<Empty icon="user" title="No users yet" />}
      />
    </Page>
  );
}
