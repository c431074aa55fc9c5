import {
  Graph as Layout,
  layout,
  type EdgeLabel,
  type GraphLabel,
  type NodeLabel,
  type Point,
} from "@dagrejs/dagre";
import { shorten } from "../../ui/text";
import type { Graph, Path, Place } from "./topology";

export const BOX = { width: 184, height: 46 };

const LABEL_CHARACTERS = 18;
const CHARACTER_WIDTH = 6.8;

export interface Drawing {
  width: number;
  height: number;
  boxes: (Point & { place: Place })[];
  curves: (Point & { path: Path; outline: string; label: string })[];
}

function labelOf({ keys: [first, ...others] }: Path): string {
  if (first === undefined) return "";
  return shorten(first, LABEL_CHARACTERS) + (others.length > 0 ? ` +${others.length}` : "");
}

/** Passes through each point horizontally. */
function curveThrough(points: Point[]): string {
  return points
    .map(({ x, y }, index) => {
      const last = points[index - 1];
      if (!last) return `M${x} ${y}`;
      const middle = (last.x + x) / 2;
      return `C${middle} ${last.y} ${middle} ${y} ${x} ${y}`;
    })
    .join("");
}

export function draw({ places, paths }: Graph): Drawing {
  const graph = new Layout<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({
    rankdir: "LR",
    nodesep: 14,
    edgesep: 10,
    ranksep: 56,
    marginx: 20,
    marginy: 20,
  });
  // Numbers as ids, so that no name can mean anything to the library.
  const idOf = (place: Place) => String(places.indexOf(place));
  const nodes = new Map(places.map((place) => [place, { ...BOX, x: 0, y: 0 }]));
  nodes.forEach((node, place) => graph.setNode(idOf(place), node));
  const edges = paths.map((path, index) => {
    const label = labelOf(path);
    const edge: EdgeLabel = { width: label.length * CHARACTER_WIDTH, height: 16, labelpos: "c" };
    graph.setEdge(idOf(path.from), idOf(path.to), edge, String(index));
    return { path, label, edge };
  });
  layout(graph);

  /** The middle of the side of a box that faces a point. */
  function port(place: Place, towards: Point | undefined): Point {
    const { x, y } = nodes.get(place) ?? { x: 0, y: 0 };
    return { x: x + ((towards?.x ?? x) < x ? -BOX.width : BOX.width) / 2, y };
  }

  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    boxes: Array.from(nodes, ([place, { x, y }]) => ({ place, x, y })),
    curves: edges.map(({ path, label, edge: { points = [], x = 0, y = 0 } }) => {
      const bends = points.slice(1, -1);
      const route = [port(path.from, bends[0]), ...bends, port(path.to, bends.at(-1))];
      return { path, label, x, y, outline: curveThrough(route) };
    }),
  };
}
