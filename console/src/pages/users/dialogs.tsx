import { change, ensureNew } from "../../api/client";
import type { User } from "../../api/types";
import { sentence } from "../../lib/format";
import { go, href } from "../../lib/route";
import { Check, Field, PasswordField } from "../../ui/fields";
import { FormDialog, type Entries } from "../../ui/form";
import { Code, visible } from "../../ui/text";

const ROLES = new Map([
  ["management", "Uses the console and the API, in its own virtual hosts."],
  ["policymaker", "Also sets their policies."],
  ["monitoring", "Sees every virtual host and connection."],
  ["administrator", "Does everything, and manages users."],
]);

/** An imported user may have tags that are no role here. They are kept. */
function RoleFields({ tags }: { tags: string[] }) {
  return (
    <fieldset>
      <legend>Roles</legend>
      {[...new Set([...ROLES.keys(), ...tags])].map((tag) => (
        <Check
          key={tag}
          name="tag"
          value={tag}
          label={visible(sentence(tag))}
          hint={ROLES.get(tag)}
          initial={tags.includes(tag)}
        />
      ))}
      <small>An application that only sends and receives needs none.</small>
    </fieldset>
  );
}

export function CreateUser() {
  async function create(entries: Entries) {
    const path = ["users", entries.text("name")];
    await ensureNew(path, "user");
    await change("PUT", path, { password: entries.text("password"), tags: entries.all("tag") });
    go(href(path));
    return `Created the user ${entries.text("name")}.`;
  }
  return (
    <FormDialog title="New user" verb="Create" act={create}>
      <Field label="Name" name="name" required />
      <PasswordField label="Password" name="password" which="new" required />
      <RoleFields tags={[]} />
    </FormDialog>
  );
}

export function SetPassword({ user: { name, tags } }: { user: User }) {
  async function save(entries: Entries) {
    const password = entries.text("password");
    if (password !== entries.text("again")) throw new Error("The two passwords differ.");
    await change("PUT", ["users", name], { password, tags });
    return `Changed the password of ${name}.`;
  }
  return (
    <FormDialog title="Set password" verb="Save" act={save}>
      <PasswordField label="New password" name="password" which="new" required />
      <PasswordField label="Once more" name="again" which="new" required />
    </FormDialog>
  );
}

export function SetRoles({ user: { name, tags } }: { user: User }) {
  async function save(entries: Entries) {
    await change("PUT", ["users", name], { tags: entries.all("tag") });
    return `Changed the roles of ${name}.`;
  }
  return (
    <FormDialog title="Set roles" verb="Save" act={save}>
      <RoleFields tags={tags} />
    </FormDialog>
  );
}

export function DeleteUser({ user: { name } }: { user: User }) {
  async function remove() {
    await change("DELETE", ["users", name]);
    go(href(["users"]));
    return `Deleted the user ${name}.`;
  }
  return (
    <FormDialog title="Delete this user?" verb="Delete" destroys act={remove}>
      <p>
        <Code value={name} /> can no longer log in, and its connections are closed.
      </p>
    </FormDialog>
  );
}
