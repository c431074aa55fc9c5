"""Who publishes and consumes what, and through which nodes."""

import time
from concurrent.futures import ThreadPoolExecutor

from paho.mqtt.client import MQTTv5, MQTTv311

from support.api import Api
from support.faults import checker
from support.faults.amqp import (
    AmqpConsumer,
    AmqpPublisher,
    ResendingPublisher,
    TransactingPublisher,
)
from support.faults.amqp10 import Amqp10Consumer, Amqp10Publisher
from support.faults.history import Demand, History
from support.faults.kafka import KafkaPublisher, KafkaTransactor
from support.faults.mqtt import MqttPublisher, MqttSubscriber, session_queue
from support.faults.network import PASSWORD, USER
from support.faults.openwire import OpenWireConsumer, OpenWirePublisher
from support.faults.redis import RedisPublisher, SlowRedisSubscriber
from support.faults.stomp import StompConsumer, StompPublisher
from support.faults.xmpp import CHAT, XmppConsumer, XmppPublisher
from support.waiting import wait_until

# TCP takes up to as long again as a partition has lasted to notice its end.
PROGRESS_SECONDS = 40
TICKS = "ticks"
CONSUMERS = {
    "orders": AmqpConsumer,
    "payments": StompConsumer,
    "debits": AmqpConsumer,
    "credits": StompConsumer,
    "letters": AmqpConsumer,
    "invoices": Amqp10Consumer,
    "parcels": AmqpConsumer,
    "memos": XmppConsumer,
}


class Workload:
    """Leaving its `with` stops the clients, and raises what any of them has raised.

    OpenWire's JVM can reach only nodes on loopback.
    """

    def __init__(self, nodes, seed, *, with_all_protocols=False):
        self.history = History()
        self._api = Api(nodes[0], USER, PASSWORD)
        anywhere = (nodes, self.history, seed)
        # These stay with a node, so that each is always being asked to confirm something.
        self._resident = {
            node: AmqpPublisher(f"resident-{number}", "orders", [node], self.history, seed)
            for number, node in enumerate(nodes)
        }
        self._publishers = [
            *self._resident.values(),
            ResendingPublisher("resender", "payments", *anywhere),
            TransactingPublisher("bank", ["debits", "credits"], *anywhere),
            StompPublisher("stomp", "letters", *anywhere),
            Amqp10Publisher("amqp10", "invoices", *anywhere),
            KafkaPublisher("kafka", "parcels", *anywhere),
            KafkaTransactor("kafka-transactions", "parcels", *anywhere),
            XmppPublisher("xmpp", "memos", *anywhere),
            XmppPublisher("xmpp-chat", CHAT, *anywhere),
        ]
        self._subscribers = []
        for qos, sends, receives in [(1, MQTTv311, MQTTv5), (2, MQTTv5, MQTTv311)]:
            reader, route = f"reader-qos{qos}", {"topic": f"readings/{qos}", "qos": qos}
            self._subscribers.append(MqttSubscriber(reader, *anywhere, **route, version=receives))
            self._publishers.append(
                MqttPublisher(f"qos{qos}", session_queue(reader), *anywhere, **route, version=sends)
            )
        self._queues, self._bystanders = dict(CONSUMERS), []
        if with_all_protocols:
            self._queues |= {"transfers": OpenWireConsumer, TICKS: AmqpConsumer}
            self._publishers.append(OpenWirePublisher("openwire", "transfers", *anywhere))
            self._publishers.append(RedisPublisher("redis", TICKS, *anywhere))
            self._bystanders.append(SlowRedisSubscriber("ticker", TICKS, *anywhere))
        self._consumers = [kind(name, name, *anywhere) for name, kind in self._queues.items()]
        self._consumers += [*self._subscribers, XmppConsumer("chat-reader", CHAT, *anywhere)]
        self._pool = ThreadPoolExecutor(len(self._publishers + self._consumers + self._bystanders))
        self._runs = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop(list(self._runs))
        self._pool.shutdown()

    def start(self):
        # Otherwise a consumer's new connection could overtake what its last one still holds.
        arguments = {"x-single-active-consumer": True}
        for queue in self._queues:
            self._api.put("queues", "/", queue, durable=True, arguments=arguments)
        if TICKS in self._queues:
            self._api.post("bindings", "/", "e", "amq.topic", "q", TICKS, routing_key=TICKS)
        self._start(self._consumers + self._bystanders)
        wait_until(lambda: all(each.is_subscribed for each in self._subscribers), "SUBACKs come")
        self._start(self._publishers)

    def await_everybody(self, occasion):
        """Returns whether every client has got on. If not, the history shows it."""
        return self._await(occasion, self._publishers, self._consumers)

    def await_confirms_from(self, nodes, occasion):
        return self._await(occasion, [self._resident[node] for node in nodes], [])

    def drain(self):
        """Stops the publishers, and the consumers once they have had all. Returns the ledger."""
        self._stop(self._publishers)
        ledger = wait_until(self._ledger_if_empty, "the queues are empty", seconds=PROGRESS_SECONDS)
        # At QoS 2 a message leaves its queue at the PUBREC, and paho shows it at the PUBREL.
        self._wait_while(lambda: any(checker.lost(self.history)))
        self.history.entered = {row["name"]: row["entered"] for row in ledger}
        self._stop(self._consumers)
        return ledger

    def _ledger_if_empty(self):
        queues = [each.queue for each in self._consumers if each.queue != CHAT]
        ledger = [self._api.get("ledger", "/", queue) for queue in queues]
        return None if any(row["waiting"] or row["in_flight"] for row in ledger) else ledger

    def _await(self, occasion, publishers, consumers):
        names, queues = {each.name for each in publishers}, {each.queue for each in consumers}
        demand = Demand(occasion, names, queues, since=time.monotonic())
        self.history.demands.append(demand)
        self._wait_while(lambda: checker.stalled(self.history, demand))
        demand.until = time.monotonic()
        return not checker.stalled(self.history, demand)

    def _wait_while(self, condition):
        deadline = time.monotonic() + PROGRESS_SECONDS
        while condition() and time.monotonic() < deadline:
            for run in self._runs.values():
                if run.done():
                    run.result()
            time.sleep(0.05)

    def _start(self, clients):
        self._runs |= {client: self._pool.submit(client.run) for client in clients}

    def _stop(self, clients):
        for client in clients:
            client.stopping.set()
        for client in clients:
            self._runs[client].result()
