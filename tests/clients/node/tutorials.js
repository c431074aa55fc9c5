// RabbitMQ's tutorial patterns through amqplib. Usage: node tutorials.js URL PATTERN
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { EventEmitter, on } from "node:events";

import amqp from "amqplib";

const [url, pattern] = process.argv.slice(2);
const unique = (prefix) => `${prefix}-${randomUUID()}`;
const text = (message) => message.content.toString();

/** Starts a consumer, and returns a function that awaits its next message. */
async function consume(channel, queue, options = { noAck: true }) {
  const inbox = new EventEmitter();
  const messages = on(inbox, "message");
  await channel.consume(queue, (message) => inbox.emit("message", message), options);
  return async () => (await messages.next()).value[0];
}

async function subscribe(channel, exchange, keys) {
  const { queue } = await channel.assertQueue("", { exclusive: true });
  for (const key of keys) {
    await channel.bindQueue(queue, exchange, key);
  }
  return consume(channel, queue);
}

async function expectBodies(next, bodies) {
  for (const body of bodies) {
    assert.equal(text(await next()), body);
  }
}

function publishKeys(channel, exchange, keys) {
  for (const key of keys) {
    channel.publish(exchange, key, Buffer.from(key));
  }
}

async function hello(connection) {
  const channel = await connection.createChannel();
  const { queue } = await channel.assertQueue(unique("hello"), {
    durable: true,
    arguments: { "x-queue-type": "quorum" },
  });
  channel.sendToQueue(queue, Buffer.from("Hello World!"));

  const message = await (await consume(channel, queue))();
  assert.equal(text(message), "Hello World!");
  assert.equal(message.fields.routingKey, queue);
}

async function workQueues(connection) {
  const producer = await connection.createChannel();
  const { queue } = await producer.assertQueue(unique("tasks"), { durable: true });
  const startWorker = async () => {
    const channel = await connection.createChannel();
    await channel.prefetch(1);
    return { channel, next: await consume(channel, queue, { noAck: false }) };
  };
  const stuck = await startWorker();
  producer.sendToQueue(queue, Buffer.from("slow"), { persistent: true });
  await expectBodies(stuck.next, ["slow"]);

  const free = await startWorker();
  const quickTasks = ["quick 1", "quick 2", "quick 3"];
  for (const task of quickTasks) {
    producer.sendToQueue(queue, Buffer.from(task), { persistent: true });
  }
  for (const task of quickTasks) {
    const message = await free.next();
    assert.equal(text(message), task);
    free.channel.ack(message);
  }

  await stuck.channel.close();
  const abandoned = await free.next();
  assert.equal(text(abandoned), "slow");
  assert.equal(abandoned.fields.redelivered, true);
}

async function publishSubscribe(connection) {
  const channel = await connection.createChannel();
  const { exchange } = await channel.assertExchange(unique("logs"), "fanout", { durable: false });
  const early = await subscribe(channel, exchange, [""]);
  publishKeys(channel, exchange, ["first"]);
  const late = await subscribe(channel, exchange, [""]);
  publishKeys(channel, exchange, ["second"]);

  await expectBodies(early, ["first", "second"]);
  await expectBodies(late, ["second"]);
}

async function routing(connection) {
  const channel = await connection.createChannel();
  const { exchange } = await channel.assertExchange(unique("logs"), "direct", { durable: false });
  const pager = await subscribe(channel, exchange, ["error"]);
  const screen = await subscribe(channel, exchange, ["info", "error"]);
  publishKeys(channel, exchange, ["debug", "info", "error"]);

  await expectBodies(pager, ["error"]);
  await expectBodies(screen, ["info", "error"]);
}

async function topics(connection) {
  const channel = await connection.createChannel();
  const { exchange } = await channel.assertExchange(unique("logs"), "topic", { durable: false });
  const kernel = await subscribe(channel, exchange, ["kern.#"]);
  const critical = await subscribe(channel, exchange, ["*.critical"]);
  publishKeys(channel, exchange, ["kern.disk.critical", "cron.critical", "kern.critical"]);

  await expectBodies(kernel, ["kern.disk.critical", "kern.critical"]);
  await expectBodies(critical, ["cron.critical", "kern.critical"]);
}

async function rpc(connection) {
  const server = await connection.createChannel();
  const { queue: requests } = await server.assertQueue(unique("square"), { durable: true });
  await server.prefetch(1);
  await server.consume(requests, (request) => {
    const { replyTo, correlationId } = request.properties;
    server.sendToQueue(replyTo, Buffer.from(`${Number(text(request)) ** 2}`), { correlationId });
    server.ack(request);
  });

  const client = await connection.createChannel();
  const { queue: replyTo } = await client.assertQueue("", { exclusive: true });
  const nextReply = await consume(client, replyTo);
  for (const number of [3, 12]) {
    const correlationId = randomUUID();
    client.sendToQueue(requests, Buffer.from(`${number}`), { replyTo, correlationId });
    const reply = await nextReply();
    assert.equal(text(reply), `${number ** 2}`);
    assert.equal(reply.properties.correlationId, correlationId);
  }
}

async function publisherConfirms(connection) {
  const channel = await connection.createConfirmChannel();
  const { queue } = await channel.assertQueue(unique("orders"), { durable: true });
  const bodies = Array.from({ length: 1000 }, (_, number) => `${number}`);
  const confirmed = [];
  for (const body of bodies) {
    channel.sendToQueue(queue, Buffer.from(body), { persistent: true }, (error) => {
      assert.ifError(error);
      confirmed.push(body);
    });
  }
  await channel.waitForConfirms();

  assert.equal(confirmed.length, bodies.length);
  assert.equal((await channel.checkQueue(queue)).messageCount, bodies.length);
  await expectBodies(await consume(channel, queue), bodies);
}

const patterns = {
  hello,
  "work-queues": workQueues,
  "publish-subscribe": publishSubscribe,
  routing,
  topics,
  rpc,
  "publisher-confirms": publisherConfirms,
};

const connection = await amqp.connect(url);
await patterns[pattern](connection);
await connection.close();
console.log(`passed ${pattern}`);
