// Figures and times, for people. A figure that the broker did not give is a dash, never a zero.

type Figure = number | null | undefined;

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(value: Figure): string {
  return value == null ? NONE : whole.format(value);
}

export function compact(value: number): string {
  return short.format(value);
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function rate(value: Figure): string {
  return value == null ? NONE : `${(value < 100 ? tenths : whole).format(value)}/s`;
}

export function bytes(value: Figure): string {
  if (value == null) return NONE;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${tenths.format(value / 1024 ** power)} ${units[power] ?? ""}`;
}

export const MILLISECONDS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** In the two largest units: `3h 12m`. */
export function duration(ms: Figure): string {
  if (ms == null) return NONE;
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)}ms`;
  const units = Object.entries(MILLISECONDS).filter(([, size]) => size >= 1000 && size <= ms);
  const parts = [];
  let rest = ms;
  for (const [unit, size] of units.slice(0, 2)) {
    if (rest >= size) parts.push(`${Math.floor(rest / size)}${unit}`);
    rest %= size;
  }
  return parts.join(" ");
}

const pad = (value: number, length = 2) => String(value).padStart(length, "0");

export function clock(at: Date): string {
  return [at.getHours(), at.getMinutes(), at.getSeconds()].map((part) => pad(part)).join(":");
}

/** In the browser's time zone, with the date unless it is today. */
export function moment(at: Date, withMilliseconds = false): string {
  const isToday = at.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${at.getFullYear()}-${pad(at.getMonth() + 1)}-${pad(at.getDate())} `;
  return day + clock(at) + (withMilliseconds ? `.${pad(at.getMilliseconds(), 3)}` : "");
}

/** Why a message died. */
export function causeName(cause: string): string {
  return cause === "maxlen" ? "Length limit" : sentence(cause);
}

/** `delivery_limit` as `Delivery limit`. */
export function sentence(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
}
