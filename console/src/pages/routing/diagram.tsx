import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { routingHref } from "../../ui/links";
import { shorten, visible } from "../../ui/text";
import { BOX, draw, type Drawing } from "./layout";
import type { Graph, Path, Place } from "./topology";

const NAME_CHARACTERS = 21;
const TOOLTIP_KEYS = 20;

/** It shrinks this far to fit, and then scrolls. */
const MIN_SCALE = 0.8;

const KINDS: Record<Path["kind"], string> = {
  binding: "Binding",
  "dead-letter": "Dead letters",
  alternate: "Unroutable messages",
};

function Box(props: Drawing["boxes"][number] & { vhost: string; isFocus: boolean }) {
  const { place, x, y, vhost, isFocus } = props;
  const { kind, name, note } = place;
  const shape = (
    <g class={`place ${kind} ${isFocus ? "focus" : ""}`} transform={`translate(${x} ${y})`}>
      <title>{visible(name)}</title>
      <rect {...BOX} x={-BOX.width / 2} y={-BOX.height / 2} rx={kind === "exchange" ? 23 : 7} />
      <text y={-3}>{shorten(name, NAME_CHARACTERS)}</text>
      <text y={13} class="note">
        {note}
      </text>
    </g>
  );
  if (kind === "more") return shape;
  return (
    <a href={routingHref(kind, { vhost, name })} aria-label={`${kind} ${visible(name)}`}>
      {shape}
    </a>
  );
}

function Curve({ path, outline, label, x, y }: Drawing["curves"][number]) {
  const { from, to, kind, keys } = path;
  const heading = `${KINDS[kind]} from ${from.name} to ${to.name}`;
  return (
    <g class={`path ${kind}`}>
      <title>{[heading, ...keys.slice(0, TOOLTIP_KEYS)].map(visible).join("\n")}</title>
      <path d={outline} marker-end={`url(#arrow-${kind})`} />
      <text x={x} y={y + 4}>
        {label}
      </text>
    </g>
  );
}

export function Diagram({ graph, focus, vhost }: { graph: Graph; focus?: Place; vhost: string }) {
  const { width, height, boxes, curves } = useMemo(() => draw(graph), [graph]);
  const frame = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    const box = boxes.find(({ place }) => place === focus);
    const view = frame.current;
    if (box && view) view.scrollLeft = (box.x / width) * view.scrollWidth - view.clientWidth / 2;
  }, [focus?.id]);

  return (
    <>
      <div class="diagram" ref={frame}>
        <svg
          viewBox={`0 0 ${width} ${height}`}
          style={{ maxWidth: `${width}px`, minWidth: `${width * MIN_SCALE}px` }}
          role="group"
          aria-label="Routing diagram"
        >
          {Object.keys(KINDS).map((kind) => (
            <marker
              key={kind}
              id={`arrow-${kind}`}
              class={kind}
              markerWidth={6}
              markerHeight={6}
              refX={5.5}
              refY={3}
              orient="auto"
            >
              <path d="M0 .5 6 3 0 5.5z" />
            </marker>
          ))}
          {curves.map((curve, index) => (
            <Curve key={index} {...curve} />
          ))}
          {boxes.map((box) => (
            <Box key={box.place.id} {...box} vhost={vhost} isFocus={box.place === focus} />
          ))}
        </svg>
      </div>
      <footer class="pager">
        <ul class="key">
          {Object.entries(KINDS).map(([kind, title]) => (
            <li key={kind} class={kind}>
              {title}
            </li>
          ))}
        </ul>
        Choose a box to follow its routes.
      </footer>
    </>
  );
}
