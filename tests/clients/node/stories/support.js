// What the stories share. It runs in Node.js and in a browser, so it imports nothing.

const PATIENCE_MILLISECONDS = 20_000;

export const unique = (prefix) => `${prefix}-${crypto.randomUUID().slice(0, 8)}`;

export const everyByte = (length) => Uint8Array.from({ length }, (_, at) => at % 256);

export function expectEqual(actual, expected) {
  const [got, wanted] = [actual, expected].map((value) =>
    JSON.stringify(ArrayBuffer.isView(value) ? Array.from(value) : value),
  );
  if (got !== wanted) {
    throw new Error(`expected ${wanted?.slice(0, 200)}, got ${got?.slice(0, 200)}`);
  }
}

/** Turns callbacks into values that can be awaited in order. */
export class Inbox {
  #values = [];
  #waiting = [];

  put = (value) => {
    if (this.#waiting.length > 0) {
      this.#waiting.shift()(value);
    } else {
      this.#values.push(value);
    }
  };

  async next() {
    return this.#values.length > 0
      ? this.#values.shift()
      : new Promise((resolve) => this.#waiting.push(resolve));
  }
}

/** Runs each story in each version of its protocol, and returns the stories' names. */
export async function tell(stories, versions, open) {
  for (const [name, story] of Object.entries(stories)) {
    for (const version of versions) {
      try {
        await inTime(story((options) => open(version, options), version));
      } catch (cause) {
        throw new Error(`${name}, in version ${version}: ${cause.stack ?? cause}`, { cause });
      }
    }
  }
  return Object.keys(stories);
}

function inTime(promise) {
  let timer;
  const timeout = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error("it did not end")), PATIENCE_MILLISECONDS);
  });
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}
