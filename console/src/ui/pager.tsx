import type { ComponentChildren } from "preact";
import { Button } from "./button";

interface Props {
  children: ComponentChildren;
  onPrevious: (() => void) | false;
  onNext: (() => void) | false;
  names?: [string, string];
}

export function Pager({ children, onPrevious, onNext, names = ["Previous", "Next"] }: Props) {
  const step = (name: string, onClick: Props["onNext"]) => (
    <Button disabled={!onClick} onClick={() => onClick && onClick()}>
      {name}
    </Button>
  );
  return (
    <footer class="pager">
      <span>{children}</span>
      {(onPrevious || onNext) && (
        <div class="actions">
          {step(names[0], onPrevious)}
          {step(names[1], onNext)}
        </div>
      )}
    </footer>
  );
}
