// A virtual host as a graph, and the part of it that is worth drawing.

import type { Binding, Exchange, Queue } from "../../api/types";
import { count, plural } from "../../lib/format";

/** A topology this small is drawn whole. */
const WHOLE_MAP_PLACES = 40;
const MAX_NEIGHBOURS = 12;
const MAX_PLACES = 60;

export interface Place {
  id: string;
  /** `more` stands for the neighbours that are left out. */
  kind: "exchange" | "queue" | "more";
  name: string;
  note: string;
}

export interface Path {
  from: Place;
  to: Place;
  kind: "binding" | "dead-letter" | "alternate";
  keys: string[];
}

export interface Graph {
  places: Place[];
  paths: Path[];
}

export const placeId = (kind: string, name: string) => `${kind} ${name}`;

export class Topology {
  readonly places = new Map<string, Place>();
  readonly #paths = new Map<string, Path>();
  readonly #outgoing = new Map<Place, Path[]>();
  readonly #incoming = new Map<Place, Path[]>();

  constructor(exchanges: Exchange[], queues: Queue[], bindings: Binding[]) {
    // The default exchange reaches every queue by its name, which would be all noise.
    for (const { name, type } of exchanges) {
      if (name) this.#place("exchange", name, `${type} exchange`);
    }
    for (const { name, messages_ready: waiting, consumers } of queues) {
      this.#place("queue", name, `${count(waiting)} waiting · ${plural(consumers, "consumer")}`);
    }
    for (const { source, destination, destination_type: kind, routing_key: key } of bindings) {
      if (!source) continue;
      this.#join(this.#place("exchange", source), this.#place(kind, destination), "binding", key);
    }
    for (const { name, dead_letter_exchange: exchange, dead_letter_routing_key: key } of queues) {
      if (exchange === null) continue;
      const from = this.#place("queue", name);
      if (exchange) this.#join(from, this.#place("exchange", exchange), "dead-letter", key);
      else if (key) this.#join(from, this.#place("queue", key), "dead-letter");
    }
    for (const { name, arguments: { "alternate-exchange": alternate } = {} } of exchanges) {
      if (typeof alternate !== "string" || !alternate) continue;
      this.#join(this.#place("exchange", name), this.#place("exchange", alternate), "alternate");
    }
  }

  /** Everything that is joined to anything, unless that is too much to read. */
  whole(): Graph | undefined {
    const places = [...new Set([...this.#outgoing.keys(), ...this.#incoming.keys()])];
    return places.length <= WHOLE_MAP_PLACES
      ? { places, paths: [...this.#paths.values()] }
      : undefined;
  }

  /** The places whose names contain this text, the best connected first. */
  search(text: string): Place[] {
    const degree = (place: Place) =>
      (this.#outgoing.get(place)?.length ?? 0) + (this.#incoming.get(place)?.length ?? 0);
    return [...this.places.values()]
      .filter((place) => contains(place.name, text))
      .sort((a, b) => degree(b) - degree(a));
  }

  /** Where a place's messages come from and go to. `filter` narrows its own neighbours. */
  around(focus: Place, filter: string): Graph {
    const places = new Set([focus]);
    const paths = new Set<Path>();
    const sides = [
      { links: this.#outgoing, far: "to" },
      { links: this.#incoming, far: "from" },
    ] as const;
    for (const { links, far } of sides) {
      const matches = (path: Path) =>
        [path[far].name, ...path.keys].some((s) => contains(s, filter));
      const limit = places.size + MAX_PLACES / 2;
      // A set's iterator also visits what is added meanwhile, so this is breadth first.
      const reached = new Set([focus]);
      for (const place of reached) {
        const all = (links.get(place) ?? []).filter((path) => place !== focus || matches(path));
        const shown = all.slice(0, Math.max(Math.min(MAX_NEIGHBOURS, limit - places.size), 0));
        for (const path of shown) {
          paths.add(path);
          places.add(path[far]);
          reached.add(path[far]);
        }
        const hidden = all[shown.length];
        if (!hidden) continue;
        const name = `${count(all.length - shown.length)} more`;
        const more: Place = {
          id: `more ${far} ${place.id}`,
          kind: "more",
          name,
          note: "not shown",
        };
        places.add(more);
        paths.add({ ...hidden, [far]: more, keys: [] });
      }
    }
    return { places: [...places], paths: [...paths] };
  }

  #place(kind: "exchange" | "queue", name: string, note = `missing ${kind}`): Place {
    const id = placeId(kind, name);
    return entry(this.places, id, () => ({ id, kind, name, note }));
  }

  /** Bindings between the same two places are one path with several keys. */
  #join(from: Place, to: Place, kind: Path["kind"], key?: string | null): void {
    const { keys } = entry(this.#paths, JSON.stringify([from.id, to.id, kind]), () => {
      const path = { from, to, kind, keys: [] };
      entry(this.#outgoing, from, () => []).push(path);
      entry(this.#incoming, to, () => []).push(path);
      return path;
    });
    if (key) keys.push(key);
  }
}

function contains(text: string, part: string): boolean {
  return text.toLowerCase().includes(part.toLowerCase());
}

function entry<K, V>(map: Map<K, V>, key: K, create: () => NoInfer<V>): V {
  const value = map.get(key) ?? create();
  map.set(key, value);
  return value;
}
