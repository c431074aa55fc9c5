// JavaScript rounds an integer above 2^53, and an account number must not change on its way here.

interface ExactJson {
  rawJSON?: (text: string) => unknown;
}

const { rawJSON } = JSON as ExactJson;

/** Keeps the digits of a large integer for `JSON.stringify`, in browsers that can. */
export function parseJson(text: string): unknown {
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && context?.source ? rawJSON(context.source) : value;
  });
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export function showValue(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const MAX_INDENT = 16;

/** Changes nothing but the space between tokens, so `10.50` and repeated keys stay as sent. */
export function indentJson(text: string): string {
  let depth = 0;
  const newline = (change: number) => `\n${"  ".repeat(Math.min((depth += change), MAX_INDENT))}`;
  const spaced = (token: string) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    if (token === ",") return token + newline(0);
    return token === ":" ? ": " : token;
  };
  return (text.match(TOKEN) ?? []).map(spaced).join("");
}
