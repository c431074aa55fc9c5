import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock, compact } from "../lib/format";
import { useStore } from "../lib/store";
import { theme } from "../lib/theme";
import { Card } from "../ui/content";

const HEIGHT = 190;
const WHOLE_STEPS = Array.from({ length: 12 }, (_, n) => [1, 2, 5].map((m) => m * 10 ** n)).flat();

export interface Line {
  label: string;
  /** The present value, for the legend. */
  now: number | undefined;
  /** Values by their time in milliseconds. */
  points: Map<number, number>;
}

interface Props {
  title: string;
  lines: Line[];
  format: (value: number | null | undefined) => string;
  spanMs: number;
}

function columns(lines: Line[]): uPlot.AlignedData {
  const times = [...new Set(lines.flatMap(({ points }) => [...points.keys()]))];
  times.sort((a, b) => a - b);
  return [times, ...lines.map(({ points }) => times.map((time) => points.get(time) ?? null))];
}

/** A canvas knows no style sheet, so it takes its colours from the elements around it. */
function options(frame: HTMLElement, spanMs: number): uPlot.Options {
  const { color, borderTopColor, fontFamily } = getComputedStyle(frame);
  const swatches = frame.parentElement?.querySelectorAll(".swatch") ?? [];
  const colours = [...swatches].map((swatch) => getComputedStyle(swatch).backgroundColor);
  const axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false } };
  const time = (ms: number, step: number) => clock(new Date(ms)).slice(0, step < 60_000 ? 8 : 5);
  return {
    width: frame.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [10, 18, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const last = times[times.length - 1] ?? Date.now();
          return [last - spanMs, last];
        },
      },
      y: { range: (_plot, _min, max) => [0, Math.max(max * 1.1, 4)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) => ticks.map((ms) => time(ms, step)),
      },
      {
        ...axis,
        size: 48,
        incrs: WHOLE_STEPS,
        grid: { stroke: borderTopColor, width: 1 },
        values: (_plot, ticks) => ticks.map(compact),
      },
    ],
    series: [
      {},
      ...colours.map((stroke, index) => ({
        stroke,
        width: 1.75,
        fill: index === 0 ? stroke.replace(")", ", 0.09)") : undefined,
        // Only the latest value has a dot, so a line that has just begun can be seen.
        points: {
          show: true,
          size: 5,
          fill: stroke,
          filter: ({ data: [times] }: uPlot) => [times.length - 1],
        },
        spanGaps: true,
      })),
    ],
  };
}

export function Chart({ title, lines, format, spanMs }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointedAt, pointAt] = useState<number>();

  useEffect(() => {
    const element = frame.current;
    if (!element) return;
    const setCursor = ({ cursor, data }: uPlot) =>
      pointAt(cursor.idx == null ? undefined : data[0][cursor.idx]);
    const hooks = { setCursor: [setCursor] };
    const chart = new uPlot({ ...options(element, spanMs), hooks }, columns(lines), element);
    const resizes = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    resizes.observe(element);
    plot.current = chart;
    return () => {
      resizes.disconnect();
      chart.destroy();
    };
  }, [useStore(theme), spanMs]);

  useEffect(() => plot.current?.setData(columns(lines)), [lines]);

  return (
    <Card title={title} aside={pointedAt && <small>{clock(new Date(pointedAt))}</small>}>
      <div class="chart">
        <ul class="legend">
          {lines.map(({ label, now, points }) => (
            <li key={label}>
              <span class="swatch" /> {label}{" "}
              <strong>{format(pointedAt ? points.get(pointedAt) : now)}</strong>
            </li>
          ))}
        </ul>
        <div class="plot" ref={frame} role="img" aria-label={`${title} over time`} />
      </div>
    </Card>
  );
}
