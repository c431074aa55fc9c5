import { useEffect, useRef } from "preact/hooks";
import { logIn } from "../api/session";
import { Field, PasswordField } from "../ui/fields";
import { useSubmit } from "../ui/form";
import { Brand, ThemeToggle } from "./sidebar";

export function Login() {
  const form = useRef<HTMLFormElement>(null);
  const { onSubmit, isBusy, failure } = useSubmit((entries) =>
    logIn(entries.text("username"), entries.text("password")),
  );
  useEffect(() => {
    document.title = "Log in · Waybill";
    form.current?.querySelector("input")?.focus();
  }, []);

  return (
    <main class="entrance">
      <form class="card login" ref={form} onSubmit={onSubmit}>
        <div class="spread">
          <Brand />
          <ThemeToggle />
        </div>
        <h1>Log in</h1>
        <Field label="User" name="username" autocomplete="username" required />
        <PasswordField label="Password" name="password" which="current" required />
        {failure}
        <button class="button primary" aria-disabled={isBusy}>
          Log in
        </button>
      </form>
    </main>
  );
}
