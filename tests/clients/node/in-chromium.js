// Tells a library's stories in a page that is served from loopback, and prints their names.
// Usage: node in-chromium.js CHROMIUM mqtt|stomp URL
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

import { chromium } from "playwright-core";

const [executablePath, library, url] = process.argv.slice(2);

// Each library's bundle for browsers, and the global that it defines.
const { bundle, global } = {
  mqtt: { bundle: "node_modules/mqtt/dist/mqtt.min.js", global: "mqtt" },
  stomp: { bundle: "node_modules/@stomp/stompjs/bundles/stomp.umd.min.js", global: "StompJs" },
}[library];
const scripts = [`/${bundle}`, `/stories/${library}.js`, "/stories/support.js"];

const server = createServer(async (request, response) => {
  if (scripts.includes(request.url)) {
    response.setHeader("content-type", "text/javascript; charset=utf-8");
    response.end(await readFile(new URL(`.${request.url}`, import.meta.url)));
  } else {
    response.setHeader("content-type", "text/html");
    response.end(`<!doctype html><script src="/${bundle}"></script>`);
  }
});
await once(server.listen(0, "127.0.0.1"), "listening");

// No name resolves, so the browser can reach nothing but loopback.
const args = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({ executablePath, args });
try {
  const page = await browser.newPage();
  page.on("console", (message) => console.error(message.text()));
  page.on("pageerror", (error) => console.error(error));
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  const names = await page.evaluate(
    async ([stories, global, url]) => (await import(stories)).run(globalThis[global], url),
    [`/stories/${library}.js`, global, url],
  );
  console.log(names.join("\n"));
} finally {
  await browser.close();
  server.close();
}
