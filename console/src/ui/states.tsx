import type { ComponentChildren } from "preact";
import type { ApiError } from "../api/client";
import { refresh, type Resource } from "../api/resource";
import { Button } from "./button";
import { Icon, type IconName } from "./icon";
import { Text } from "./text";

export function Empty(props: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <strong>{props.title}</strong>
      {props.children && <p>{props.children}</p>}
    </div>
  );
}

const FAILURES: Record<ApiError["kind"], [IconName, string]> = {
  unreachable: ["connection", "No answer from the broker"],
  "logged out": ["lock", "You are logged out"],
  forbidden: ["lock", "You are not permitted to see this"],
  missing: ["search", "Not found"],
  refused: ["alert", "The broker could not answer this"],
};

export function Failure({ error }: { error: ApiError }) {
  const [icon, title] = FAILURES[error.kind];
  return (
    <div role="alert">
      <Empty icon={icon} title={title}>
        <Text value={error.message} />
        {error.kind === "unreachable" && <Button onClick={refresh}>Try again</Button>}
      </Empty>
    </div>
  );
}

/** Shows a resource's data, or why there is none. */
export function Loaded<T>(props: { from: Resource<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = props.from;
  if (data !== undefined) return <>{props.children(data)}</>;
  if (error) return <Failure error={error} />;
  return (
    <div class="loading" role="status" aria-label="Loading" aria-busy="true">
      <span />
      <span />
      <span />
    </div>
  );
}
