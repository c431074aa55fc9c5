import type { ComponentChildren } from "preact";
import { Icon, type IconName } from "./icon";

interface Props {
  onClick: () => void;
  icon?: IconName;
  look?: "primary" | "danger" | "quiet";
  /** Names a button that is only an icon, or whose text repeats in every row. */
  label?: string;
  /** It stays focusable, so that the keyboard keeps its place. */
  disabled?: boolean;
  children?: ComponentChildren;
}

export function Button({ onClick, icon, look, label, disabled, children }: Props) {
  return (
    <button
      type="button"
      class={`button ${look ?? ""} ${children ? "" : "square"}`}
      aria-label={label}
      title={children ? undefined : label}
      aria-disabled={disabled}
      onClick={disabled ? undefined : onClick}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function LinkButton(props: { to: string; icon: IconName; children: ComponentChildren }) {
  return (
    <a class="button" href={props.to}>
      <Icon name={props.icon} />
      {props.children}
    </a>
  );
}
