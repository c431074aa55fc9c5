"""What the maker has clients do, so that the broker writes every kind of record."""

import base64
import contextlib
import hashlib

import confluent_kafka
import proton

from stored.contents import (
    AGES_MILLIS,
    AGES_SECONDS,
    COMMITTED_BODIES,
    COMPRESSIBLE_TEXT,
    HEADERS,
    LARGE_BODY,
    PROPERTIES,
    RECORD_TIMESTAMP,
    RESERVED_BODY,
)
from support import amqp10_resuming, amqp10_wire, kafka, kafka_wire, resp, stomp, xmpp
from support.api import Api
from support.bridge import jms, xa
from support.bridge.values import Long
from support.client import confirming_channel, get
from support.features import (
    await_status,
    dead_letters_to,
    declare_with,
    publish,
    reject_next,
    store,
    transactional,
)
from support.mqtt.paho import PahoClient
from support.mqtt.raw import RawClient
from support.mqtt.wire import V5, Will
from support.proton import REJECTED, Peer, durable, selector
from support.raw import RawClient as RawAmqp
from support.waiting import wait_until
from xmpp import stanzas

LASTING = {"durability": proton.Terminus.DELIVERIES, "expiry_policy": proton.Terminus.EXPIRE_NEVER}


def stock(broker):
    api = Api(broker)
    _early_message(broker)
    _directory(broker, api)
    _resumption_after_a_crash(broker)
    with confirming_channel(broker.url) as channel:
        for step in (_routing, _queue_features, _departures, _streams, _other_formats):
            step(broker, api, channel)
    for step in (_amqp10, _jms, _kafka, _mqtt, _xmpp):
        step(broker, api)


def leave_unfinished(broker):
    """Returns the sockets of clients that are amid something when the broker ends."""
    worker = RawAmqp(broker.url).log_in()
    worker.consume("in-flight", prefetch=1)
    worker.read_delivery()

    phone = xmpp.session(broker, "ann", "phone").enable()
    phone.send(stanzas.presence() + stanzas.presence("carl@localhost"))
    stanzas.done(stanzas.watch(phone, "weather"))
    phone.drain()
    stanzas.start_taking(phone, "jobs")
    phone.acknowledges, received = False, phone.received
    phone.send(stanzas.message(phone.jid, "unacknowledged"))
    phone.message()
    phone.handled()
    # What the client would have remembered.
    with confirming_channel(broker.url) as channel:
        declare_with(channel, "xmpp-token")
        store(channel, "xmpp-token", phone.token, headers={"received": received})
    return [worker.socket, phone.socket]


def _early_message(broker):
    """It comes and goes within the first log, so in the end only the history has it."""
    with confirming_channel(broker.url) as channel:
        declare_with(channel, "early")
        store(channel, "early", "long gone", message_id="finished")
        channel.basic_ack(get(channel, "early").tag)


def _directory(broker, api):
    api.put("vhosts", "branch", description="a second host")
    api.put("users", "teller", password="teller's secret", tags="monitoring")
    api.put("permissions", "branch", "teller", configure="^till", write="^amq", read=".*")
    api.put("topic-permissions", "branch", "teller", exchange="amq.topic", write="^a", read="^b")
    salt = b"salt"
    rabbitmq_hash = base64.b64encode(salt + hashlib.sha256(salt + b"old secret").digest())
    api.put("users", "imported", password_hash=rabbitmq_hash.decode(), tags="management")
    for name in ("ann", "bob", "leaver"):
        xmpp.add_account(api, name)
    api.delete("users", "leaver")
    api.put("vhosts", "closed")
    api.delete("vhosts", "closed")
    with confirming_channel(broker.url.replace("%2F", "branch")) as channel:
        declare_with(channel, "till")
        store(channel, "till", "coins", "notes")


def _resumption_after_a_crash(broker):
    """Only the resumption tells the broker that a message, which has come back, was received."""
    with xmpp.session(broker, "bob").enable() as before:
        before.acknowledges = False
        before.send(stanzas.message(before.jid, "received"))
        before.message()
        broker.kill()
    after = xmpp.Stream(broker.start().xmpp_port).log_in("bob")
    assert xmpp.name_of(after.resume(before)) == "resumed"
    after.close()


def _routing(_broker, api, channel):
    for queue in ("routed", "unrouted", "orders", "copied", "blind", "deleted", "limited"):
        declare_with(channel, queue)
    channel.exchange_declare("fallback", "fanout", durable=True)
    channel.exchange_declare(
        "front", "topic", durable=True, arguments={"alternate-exchange": "fallback"}
    )
    channel.exchange_declare("back", "headers", durable=True, internal=True)
    channel.exchange_declare("deleted", "direct", durable=True)
    channel.queue_bind("unrouted", "fallback")
    channel.queue_bind("routed", "back", arguments={"x-match": "all", "kind": "card"})
    channel.exchange_bind("back", "front", "pay.#")
    channel.exchange_bind("back", "front", "unbound")
    channel.exchange_unbind("back", "front", "unbound")
    channel.queue_bind("routed", "front", "unbound")
    channel.queue_unbind("routed", "front", "unbound")
    channel.exchange_delete("deleted")
    channel.queue_delete("deleted")

    store(channel, "orders", "first", headers=HEADERS, **PROPERTIES)
    store(channel, "orders", b"", LARGE_BODY)
    store(channel, "nowhere", "copy", headers={"CC": ["copied"], "BCC": ["blind"]})
    limit = {"max-length": 1, "overflow": "reject-publish"}
    api.put("policies", "/", "short", pattern="^limited$", priority=4, definition=limit)
    api.put("dead-letters", "/", "limited", "owner", owner="payments on call")


def _queue_features(_broker, _api, channel):
    declare_with(channel, "ranked", max_priority=9)
    for priority in (1, 9, 5):
        store(channel, "ranked", f"priority {priority}", priority=priority)

    declare_with(channel, "timed")
    store(channel, "timed", "delayed", delay=AGES_MILLIS)
    store(channel, "timed", "expiring", ttl=AGES_MILLIS)

    declare_with(channel, "returned", delivery_limit=10)
    store(channel, "returned", "twice back")
    for _ in range(2):
        reject_next(channel, "returned", requeue=True)

    declare_with(channel, "resting", retry_delay=AGES_MILLIS)
    store(channel, "resting", "rests")
    store(channel, "resting", "rests with its group", "held up", group="a")
    for _ in range(2):
        reject_next(channel, "resting", requeue=True)
    store(channel, "resting", "goes past", group="b")

    declare_with(channel, "once", dedup_window=AGES_MILLIS)
    store(channel, "once", "consumed", dedup="id-1")
    store(channel, "once", "waiting", dedup="id-2")
    get(channel, "once", auto_ack=True)

    declare_with(channel, "paused")
    store(channel, "paused", "held")
    declare_with(channel, "paused", paused=True)

    declare_with(channel, "in-flight")
    store(channel, "in-flight", "delivered", "never delivered")

    declare_with(channel, "committed")
    with transactional(channel.connection) as transaction:
        store(transaction, "committed", *COMMITTED_BODIES)
        transaction.tx_commit()


def _departures(_broker, api, channel):
    for queue in ("dead", "ledger", "moved"):
        declare_with(channel, queue)
    declare_with(channel, "dying", **dead_letters_to("dead"), max_length=1, delivery_limit=0)
    store(channel, "dying", "pushed out", "rejected")
    reject_next(channel, "dying")
    await_status(channel, "dead", waiting=2)
    store(channel, "dying", "expired", ttl=1)
    await_status(channel, "dead", waiting=3)
    store(channel, "dying", "returned too often")
    reject_next(channel, "dying", requeue=True)
    await_status(channel, "dead", waiting=4)

    store(channel, "ledger", "acknowledged")
    channel.basic_ack(get(channel, "ledger").tag)
    store(channel, "ledger", "rejected")
    reject_next(channel, "ledger")
    store(channel, "ledger", "expired", ttl=1)
    await_status(channel, "ledger", expired=1)
    store(channel, "ledger", "discarded", "purged")
    api.post("dead-letters", "/", "ledger", "discard", all=True, limit=1, reason="a mistake")
    channel.queue_purge("ledger")
    store(channel, "ledger", "due", delay=1)
    await_status(channel, "ledger", ready=1)
    publish(channel, "ledger", "transient")

    api.post("queues", "/", "dead", "move", to="moved", all=True, limit=1)

    declare_with(channel, "overflowing", max_length=1)
    store(channel, "overflowing", "dropped", "kept")

    # Its dead letter cannot leave while the target is full, so the queue outlives its deletion.
    declare_with(channel, "full", max_length=1, overflow="reject-publish")
    store(channel, "full", "in the way")
    declare_with(
        channel, "retired", **dead_letters_to("full"), dead_letter_strategy="at-least-once"
    )
    store(channel, "retired", "held back")
    reject_next(channel, "retired")
    channel.queue_delete("retired")


def _streams(_broker, _api, channel):
    declare_with(channel, "forwarded")
    channel.queue_bind("forwarded", "amq.direct", "readings")
    declare_with(channel, "readings", queue_type="stream", forward_exchange="amq.direct")
    store(channel, "readings", "r0", "r1", "r2")
    await_status(channel, "forwarded", waiting=3)


def _other_formats(broker, _api, channel):
    # Only a stream stores what Redis publishes.
    declare_with(channel, "from-redis", queue_type="stream")
    channel.queue_bind("from-redis", "amq.topic", "redis.#")
    with resp.connect(broker) as redis:
        redis.publish("redis/news", "by redis")
    await_status(channel, "from-redis", waiting=1)

    client = stomp.Client(broker)
    client.send("/queue/from-stomp", "by stomp", colour="red: dark", content_type="text/plain")
    client.send("/queue/from-stomp", "plain text", amq_msg_type="text")
    client.disconnect()


def _amqp10(broker, _api):
    with Peer(broker, container="bank") as peer:
        fields = {"id": "m-1", "subject": "greeting", "properties": {"sum": 9}}
        peer.send("from-amqp10", durable({"a": [1, 2.5]}, **fields))
        terms = {"name": "audit", "filter": selector("sum > 5"), **LASTING}
        peer.receiver("topic://payments", credit=0, **terms)
        peer.send("topic://payments", durable("large", properties={"sum": 9}))
        peer.send("reserved", RESERVED_BODY)
        peer.send("refused", "with a cause")
        cause = proton.Condition("shop:unknown-account", "no such account")
        peer.settle(peer.take(peer.receiver("refused")), REJECTED, condition=cause)
    with amqp10_wire.Wire(broker) as wire:
        amqp10_resuming.Sender("resumed").send(wire, "exactly once", until="accepted")
    with amqp10_wire.Wire(broker) as wire:
        amqp10_resuming.Receiver("reserved").receive(wire, until="read")


def _jms(broker, api):
    with jms.Jms(jms.url_of(broker), clientID="desk") as client:
        topic = client.session.createTopic("rates")
        client.session.createDurableSubscriber(topic, "euro", "currency = 'EUR'", False).close()
        client.send("topic://rates", client.message("1.08", {"currency": "EUR"}))
        client.producer.setTimeToLive(Long(AGES_MILLIS))
        client.send("queue://from-jms", client.message({"amount": 7}, {"urgent": True}))
        client.send("queue://xa-source", "locked")
    with jms.Jms(jms.url_of(broker), useCompression=True) as client:
        client.send("queue://from-jms", COMPRESSIBLE_TEXT)
    with jms.Jms(jms.failover_url_of(broker)) as client:
        client.send("queue://from-jms", b"\0\xff")
        session = client.new_session(jms.TRANSACTED)
        session.createProducer(session.createQueue("from-jms")).send(client.message("committed"))
        session.commit()
    xa.leave_in_doubt(broker, "in doubt", "xa-target", taking_from="xa-source")
    with jms.Jms(jms.failover_url_of(broker), factory=jms.xa_factory) as client:
        xa.Branches(client).prepare_send("decided", "xa-target")
    api.post("xa", "/", xa.as_listed("decided"), "rollback", reason="the database has rolled back")


def _kafka(broker, _api):
    with kafka_wire.Wire(broker) as wire:
        compacted = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
        for topic in ("trades", "booked", "trimmed", "numbered"):
            kafka_wire.checked(wire.create(topic))
        kafka_wire.checked(wire.alter("trades", {"retention.bytes": 2**40}))
        kafka_wire.checked(wire.create("latest", compacted))

        for codec in kafka_wire.CODECS:
            options = {"key": b"k", "headers": {"codec": codec}, "timestamp": RECORD_TIMESTAMP}
            with contextlib.closing(kafka.Producer(broker, compression_type=codec)) as producer:
                producer.send("trades", COMPRESSIBLE_TEXT, COMPRESSIBLE_TEXT, **options)
        with contextlib.closing(kafka.Consumer(broker, group_id="auditors")) as consumer:
            consumer.subscribe(["trades"])
            consumer.take(3)
            position = confluent_kafka.TopicPartition("trades", 0, 3, "a note")
            consumer.commit(offsets=[position], asynchronous=False)

        with contextlib.closing(kafka.Producer(broker, transactional_id="booker")) as producer:
            producer.init_transactions()
            for value, end in [
                ("aborted", producer.abort_transaction),
                ("committed", producer.commit_transaction),
            ]:
                producer.begin_transaction()
                producer.send("booked", value)
                end()

        wire.append("numbered", b"once", writer=wire.new_writer())
        wire.append("trimmed", b"t0")
        wire.append("trimmed", b"t1", b"t2")
        kafka_wire.checked(wire.delete_records("trimmed", 2))
        wire.append("latest", kafka_wire.Record(b"oldest", b"a"))
        wire.append("latest", kafka_wire.Record(b"old", b"a"), kafka_wire.Record(b"only", b"b"))
        wire.append("latest", kafka_wire.Record(b"new", b"a"))
        wait_until(lambda: wire.values("latest") == [b"only", b"new"], "it is compacted")


def _mqtt(broker, _api):
    address, for_ever = (broker.host, broker.mqtt_port), {"session_expiry": 2**32 - 1}
    sender = PahoClient(address, V5)
    sender.connect("sender")
    sender.publish("doors/front", "open", "closed", retain=True, content_type="text/plain")

    # It leaves with a delivery and a publish half done, which no client library can be made to.
    sensor = RawClient(address, V5)
    sensor.connect("sensor", **for_ever)
    sensor.subscribe("doors/#", identifier=7)
    sensor.hold(1)
    sensor.subscribe("$share/crew/tasks")
    sensor.offer("$queue/from-mqtt", "half done", qos=2, packet_id=77)
    sensor.drop()
    sender.publish("doors/back", "ajar", qos=2)
    sender.publish("tasks", "sweep")
    sender.disconnect()

    meter = RawClient(address, V5)
    will = Will("wills/meter", "gone", properties={"will_delay": AGES_SECONDS})
    meter.connect("meter", will=will, **for_ever)
    meter.drop()


def _xmpp(broker, _api):
    ann, bob = (xmpp.session(broker, name) for name in ("ann", "bob"))
    item = "<item jid='bob@localhost' name='Bob'><group>Desk</group></item>"
    stanzas.done(stanzas.set_roster(ann, item))
    stanzas.befriend(ann, bob)
    stanzas.done(stanzas.block(ann, "spam@localhost"))
    stanzas.done(ann.ask("set", "<vCard xmlns='vcard-temp'><FN>Ann Example</FN></vCard>"))
    stanzas.done(stanzas.publish(ann, "news", "headline"))
    stanzas.done(stanzas.pubsub(ann, "<create node='weather'/>"))
    stanzas.done(stanzas.pubsub(ann, "<create node='alarms'/>"))
    stanzas.done(stanzas.watch(bob, "alarms", bob.bare))
    bob.close()
    stanzas.tell(ann, bob.bare, "while you were out", "and again")
    ann.close()
