import { useResource } from "../../api/resource";
import type { User } from "../../api/types";
import { href } from "../../lib/route";
import { Button } from "../../ui/button";
import { Notice } from "../../ui/content";
import { openDialog } from "../../ui/dialog";
import { Page } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { DeleteUser, SetPassword, SetRoles } from "./dialogs";
import { Roles } from "./list";
import { Permissions, TopicPermissions } from "./permissions";

function Actions({ user }: { user: User }) {
  return (
    <>
      <Button icon="lock" onClick={() => openDialog(<SetPassword user={user} />)}>
        Set password
      </Button>
      <Button icon="shield" onClick={() => openDialog(<SetRoles user={user} />)}>
        Set roles
      </Button>
      <Button look="danger" onClick={() => openDialog(<DeleteUser user={user} />)}>
        Delete
      </Button>
    </>
  );
}

export function UserPage({ name }: { name: string }) {
  const user = useResource<User>(["users", name]);
  return (
    <Page
      title={name}
      parent={{ title: "Users", to: href(["users"]) }}
      about={user.data && <Roles user={user.data} />}
      actions={user.data?.source === "stored" && <Actions user={user.data} />}
    >
      <Loaded from={user}>
        {(data) => (
          <>
            {data.source === "settings" && (
              <Notice tone="info">This user comes from the settings, and is changed there.</Notice>
            )}
            <Permissions user={data} />
            <TopicPermissions user={data} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
