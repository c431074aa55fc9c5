import { useEffect } from "preact/hooks";
import { session } from "../api/client";
import { ONCE, useResource } from "../api/resource";
import type { Session } from "../api/types";
import { useStore } from "../lib/store";
import { Loaded } from "../ui/states";
import { Login } from "./login";
import { Shell } from "./shell";

/** Asks whether the browser's cookie is still good. A refusal logs out by itself. */
function Resume() {
  const answer = useResource<Session>(["session"], {}, ONCE);
  useEffect(() => {
    if (answer.data) session.value = answer.data;
  }, [answer.data]);
  return (
    <main class="entrance">
      <Loaded from={answer}>{() => null}</Loaded>
    </main>
  );
}

export function App() {
  const user = useStore(session);
  if (user === undefined) return <Resume />;
  return user ? <Shell user={user} /> : <Login />;
}
