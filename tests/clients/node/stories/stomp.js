// stomp.js, in STOMP 1.0, 1.1 and 1.2.
import { everyByte, expectEqual, Inbox, tell, unique } from "./support.js";

const newQueue = () => `/queue/${unique("queue")}`;

/** Sends a frame that asks for a receipt, and awaits that. */
function withReceipt(client, send) {
  const receipt = unique("receipt");
  return new Promise((resolve) => {
    client.watchForReceipt(receipt, resolve);
    send({ receipt });
  });
}

async function subscribe(client, destination, options) {
  const inbox = new Inbox();
  await withReceipt(client, (headers) =>
    client.subscribe(destination, inbox.put, { ...options, ...headers }),
  );
  return inbox;
}

const store = (client, destination, body) =>
  withReceipt(client, (headers) => client.publish({ destination, body, headers }));

async function text(open, version) {
  const [publisher, subscriber] = [await open(), await open()];
  const root = `/topic/${unique("prices")}`;
  const inbox = await subscribe(subscriber, `${root}.*`);
  // STOMP 1.1 escapes a colon, which stomp.js does only in 1.2.
  const at = version === "1.1" ? "12.30" : "12:30";

  publisher.publish({ destination: `${root}.eur`, body: "Grüße €", headers: { at } });

  const { body, headers } = await inbox.next();
  expectEqual([body, headers.destination, headers.at], ["Grüße €", `${root}.eur`, at]);
}

async function binary(open) {
  const client = await open();
  const destination = newQueue();
  const inbox = await subscribe(client, destination);

  for (const binaryBody of [everyByte(256), everyByte(300_000)]) {
    client.publish({ destination, binaryBody });
    expectEqual((await inbox.next()).binaryBody, binaryBody);
  }
}

async function acknowledgements(open, version) {
  const [first, second] = [await open(), await open()];
  const queue = newQueue();
  await store(first, queue, "done");
  await store(first, queue, "left");
  const inbox = await subscribe(first, queue, { ack: "client" });

  const done = await inbox.next();
  await withReceipt(first, (headers) => done.ack(headers));
  const left = await inbox.next();
  if (version !== "1.0") {
    left.nack();
    expectEqual((await inbox.next()).body, "left");
  }
  await first.deactivate();

  const { body, headers } = await (await subscribe(second, queue)).next();
  expectEqual([body, headers.redelivered], ["left", "true"]);
}

async function transaction(open) {
  const client = await open();
  const destination = newQueue();
  const inbox = await subscribe(client, destination);

  for (const ending of ["abort", "commit"]) {
    const begun = client.begin();
    client.publish({ destination, body: ending, headers: { transaction: begun.id } });
    begun[ending]();
  }

  expectEqual((await inbox.next()).body, "commit");
}

async function replies(open) {
  const [client, server] = [await open(), await open()];
  const [destination, inbox] = [newQueue(), new Inbox()];
  client.onUnhandledMessage = inbox.put;

  client.publish({ destination, body: "ping", headers: { "reply-to": "/temp-queue/answers" } });
  const request = await (await subscribe(server, destination)).next();
  server.publish({ destination: request.headers["reply-to"], body: request.body.toUpperCase() });

  expectEqual((await inbox.next()).body, "PING");
}

async function heartbeats(open, version) {
  if (version !== "1.2") {
    return;
  }
  const beats = new Inbox();
  const client = await open({
    heartbeatIncoming: 1000,
    heartbeatOutgoing: 1000,
    heartbeatToleranceMultiplier: 10,
    onHeartbeatReceived: beats.put,
  });

  // Long enough for the broker to give up on a client whose own heart-beats it does not see.
  const until = Date.now() + 3000;
  while (Date.now() < until) {
    await beats.next();
  }

  await store(client, newQueue(), "still here");
}

const stories = { text, binary, acknowledgements, transaction, replies, heartbeats };

export function run({ Client, Versions }, brokerURL) {
  const open = async (version, options) => {
    const stompVersions = new Versions([version]);
    const client = new Client({ brokerURL, stompVersions, reconnectDelay: 0, ...options });
    await new Promise((resolve, reject) => {
      client.onConnect = resolve;
      client.onStompError = (frame) => reject(new Error(frame.headers.message));
      client.onWebSocketClose = ({ code }) => reject(new Error(`closed with ${code}`));
      client.activate();
    });
    const subprotocol = `v${version.replace(".", "")}.stomp`;
    expectEqual([client.connectedVersion, client.webSocket.protocol], [version, subprotocol]);
    return client;
  };
  return tell(stories, ["1.0", "1.1", "1.2"], open);
}
