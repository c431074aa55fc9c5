// The two charts of the overview and of a queue.

import { useMemo, useRef } from "preact/hooks";
import type { Details, Lengths, MessageStats } from "../api/types";
import { count, rate } from "../lib/format";
import { Chart, type Line } from "./chart";

const SPAN_MS = 600_000;
const MIN_SPAN_MS = 60_000;
const STEP_SECONDS = 5;

/** Asks the broker for the samples that it has. */
export const HISTORY = {
  lengths_age: SPAN_MS / 1000,
  lengths_incr: STEP_SECONDS,
  msg_rates_age: SPAN_MS / 1000,
  msg_rates_incr: STEP_SECONDS,
};

type Point = [time: number, value: number];

function levels(details: Details | undefined): Point[] {
  return (details?.samples ?? []).map(({ timestamp, sample }): Point => [timestamp, sample]);
}

/** Samples of a counter come newest first. One that fell was reset, and gives no rate. */
function rates(details: Details | undefined): Point[] {
  return levels(details).flatMap(([time, total], index, all): Point[] => {
    const [before, earlier] = all[index + 1] ?? [time, total];
    if (before >= time || earlier > total) return [];
    return [[time, ((total - earlier) * 1000) / (time - before)]];
  });
}

export function Traffic({ lengths, stats }: { lengths?: Lengths; stats?: MessageStats }) {
  const seen = useRef(new Map<string, Point[]>());

  const [flow, backlog] = useMemo(() => {
    const time = Date.now();
    // Where the broker keeps no samples, the line is made of what each poll saw.
    function line(label: string, now: number | undefined, samples: Point[]): Line {
      const polled = (seen.current.get(label) ?? []).filter(([at]) => at >= time - SPAN_MS);
      if (now !== undefined) polled.push([time, now]);
      seen.current.set(label, polled);
      return { label, now, points: new Map(samples.length > 2 ? samples : polled) };
    }
    const counter = (label: string, details?: Details) =>
      line(label, details?.rate, rates(details));
    const level = (label: string, name: "messages_ready" | "messages_unacknowledged") =>
      line(label, lengths?.[name], levels(lengths?.[`${name}_details`]));
    return [
      [
        counter("In", stats?.publish_details),
        counter("Delivered", stats?.deliver_get_details),
        counter("Acknowledged", stats?.ack_details),
      ],
      [level("Waiting", "messages_ready"), level("In flight", "messages_unacknowledged")],
    ];
  }, [lengths, stats]);

  // The span grows by whole minutes, so that a short history is not a speck at the edge.
  const times = [...(backlog[0]?.points.keys() ?? [])];
  const minutes = Math.round((Math.max(...times) - Math.min(...times)) / MIN_SPAN_MS);
  const spanMs = Math.min(Math.max(minutes, 1) * MIN_SPAN_MS, SPAN_MS);

  return (
    <div class="halves">
      <Chart title="Messages per second" lines={flow} format={rate} spanMs={spanMs} />
      <Chart title="Backlog" lines={backlog} format={count} spanMs={spanMs} />
    </div>
  );
}
