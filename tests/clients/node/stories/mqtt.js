// MQTT.js, in MQTT 3.1, 3.1.1 and 5, which it calls 3, 4 and 5.
import { everyByte, expectEqual, Inbox, tell, unique } from "./support.js";

const text = (packet) => packet.payload.toString();

async function everyQos(open) {
  const [publisher, subscriber] = [await open(), await open()];
  const root = unique("sensors");
  await subscriber.subscribeAsync(`${root}/+`, { qos: 2 });

  for (const qos of [0, 1, 2]) {
    await publisher.publishAsync(`${root}/hall`, `Grüße ${qos}`, { qos });
    const packet = await subscriber.inbox.next();
    expectEqual([packet.topic, packet.qos, text(packet)], [`${root}/hall`, qos, `Grüße ${qos}`]);
  }
}

async function largeBinary(open) {
  const client = await open();
  const [topic, body] = [unique("images"), everyByte(300_000)];
  await client.subscribeAsync(topic, { qos: 1 });

  await client.publishAsync(topic, body, { qos: 1 });

  expectEqual((await client.inbox.next()).payload, body);
}

async function retained(open) {
  const [publisher, subscriber] = [await open(), await open()];
  const root = unique("state");
  await publisher.publishAsync(`${root}/door`, "open", { qos: 1, retain: true });

  await subscriber.subscribeAsync(`${root}/#`);

  const packet = await subscriber.inbox.next();
  expectEqual([text(packet), packet.retain], ["open", true]);
}

async function will(open) {
  const topic = unique("status");
  const [watcher, device] = [await open(), await open({ will: { topic, payload: "gone" } })];
  await watcher.subscribeAsync(topic);

  await device.endAsync(true);

  expectEqual(text(await watcher.inbox.next()), "gone");
}

async function lastingSession(open) {
  const topic = unique("orders");
  const properties = { sessionExpiryInterval: 3600 };
  const session = { clientId: unique("reader"), clean: false, properties };
  const [publisher, reader] = [await open(), await open(session)];
  await reader.subscribeAsync(topic, { qos: 1 });
  await reader.endAsync();

  await publisher.publishAsync(topic, "while away", { qos: 1 });

  expectEqual(text(await (await open(session)).inbox.next()), "while away");
}

async function requestResponse(open, version) {
  const [client, server] = [await open(), await open()];
  const [requests, responseTopic] = [unique("requests"), unique("responses")];
  await server.subscribeAsync(`$share/servers/${requests}`, { qos: 1 });
  await client.subscribeAsync(responseTopic);

  const properties = { responseTopic, userProperties: { tenant: "a" } };
  await client.publishAsync(requests, "ping", { qos: 1, properties });
  const request = await server.inbox.next();
  await server.publishAsync(responseTopic, text(request).toUpperCase());

  expectEqual(text(await client.inbox.next()), "PING");
  if (version === 5) {
    expectEqual(request.properties.responseTopic, responseTopic);
    expectEqual(request.properties.userProperties, { tenant: "a" });
  }
}

const stories = { everyQos, largeBinary, retained, will, lastingSession, requestResponse };

export async function run(mqtt, url) {
  const clients = [];
  const open = async (protocolVersion, options) => {
    const protocolId = protocolVersion === 3 ? "MQIsdp" : "MQTT";
    const settings = { protocolVersion, protocolId, reconnectPeriod: 0, ...options };
    const client = mqtt.connect(url, settings);
    clients.push(client);
    client.inbox = new Inbox();
    client.on("message", (_topic, _payload, packet) => client.inbox.put(packet));
    await new Promise((resolve, reject) => client.once("connect", resolve).once("error", reject));
    return client;
  };
  try {
    return await tell(stories, [3, 4, 5], open);
  } finally {
    clients.forEach((client) => client.end(true));
  }
}
