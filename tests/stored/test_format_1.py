"""All that was put into the fixtures of format 1 is found again.

A release has stored these bytes. If a test here fails, mend the broker, and not the fixture.
"""

import contextlib
from types import SimpleNamespace

import confluent_kafka
import pika
import proton
import pytest

from stored.contents import (
    AGES_MILLIS,
    COMMITTED_BODIES,
    COMPRESSIBLE_TEXT,
    HEADERS,
    LARGE_BODY,
    PROPERTIES,
    RECORD_TIMESTAMP,
    RESERVED_BODY,
)
from support import amqp10_resuming, amqp10_wire, kafka, kafka_wire, stomp, traces, xmpp
from support.api import Api, path
from support.bridge import jms, xa
from support.bridge.java import JavaError
from support.client import (
    Consumer,
    channel_error,
    confirming_channel,
    drain,
    exchange_exists,
    get,
    queue_exists,
    texts,
    texts_and_redelivered,
)
from support.features import (
    await_message,
    browse,
    collect,
    consumer_with,
    deaths,
    header,
    status,
    store,
)
from support.mqtt.paho import PahoClient
from support.mqtt.raw import RawClient
from support.mqtt.wire import V5
from support.proton import Peer, durable, selector
from xmpp import stanzas

FIXTURES = "format_1"
pytestmark = pytest.mark.waybill_only


def figures(channel, queue, *names):
    found = status(channel, queue)
    return [found[name] for name in names]


def test_messages_with_their_properties(way, channel):
    first, empty, large = drain(channel, "orders")
    assert (first.body, empty.body, large.body) == (b"first", b"", LARGE_BODY)
    assert {name: getattr(first.properties, name) for name in PROPERTIES} == PROPERTIES
    assert (first.properties.headers, first.properties.delivery_mode) == (HEADERS, 2)

    for queue in ("copied", "blind"):
        [copy] = drain(channel, queue)
        assert (copy.text, copy.properties.headers) == ("copy", {"CC": ["copied"]})
    assert texts(Consumer(channel, "committed").take(len(COMMITTED_BODIES))) == COMMITTED_BODIES
    if way == "member":
        assert texts(drain(channel, "replicated")) == ["after the election"]


def test_exchanges_and_bindings(connection, channel):
    for key, kind in [("pay.now", "card"), ("unbound", "card")]:
        store(channel, key, key, exchange="front", headers={"kind": kind})
    store(channel, "pay.now", "cash", exchange="front", headers={"kind": "cash"})

    assert texts(drain(channel, "routed")) == ["pay.now"]
    assert texts(drain(channel, "unrouted"))[0] == "unbound"
    assert not exchange_exists(connection, "deleted")
    assert not queue_exists(connection, "deleted")
    with channel_error(403, "internal"):
        store(channel, "", "refused", exchange="back")


def test_what_queues_know_of_their_messages(way, api, channel):
    assert texts(drain(channel, "ranked")) == ["priority 9", "priority 5", "priority 1"]

    assert figures(channel, "timed", "waiting", "ready") == [2, 1]
    [expiring] = drain(channel, "timed")
    assert (expiring.text, expiring.properties.expiration) == ("expiring", str(AGES_MILLIS))

    assert header(get(channel, "returned"), "x-delivery-count") == 2
    assert texts(drain(channel, "resting")) == ["goes past"]
    assert figures(channel, "resting", "waiting") == [3]

    for number in (1, 2, 3):
        store(channel, "once", f"again {number}", dedup=f"id-{number}")
    assert texts(drain(channel, "once")) == ["waiting", "again 3"]

    assert get(channel, "paused") is None
    api.put("queues", "/", "paused", "paused", paused=False)
    assert texts(drain(channel, "paused")) == ["held"]

    assert texts_and_redelivered(drain(channel, "in-flight")) == [
        ("delivered", True),
        ("never delivered", way != "stopped"),
    ]


def test_dead_letters(api, channel):
    assert [(it.text, deaths(it)) for it in drain(channel, "moved") + drain(channel, "dead")] == [
        ("pushed out", [("dying", "maxlen", 1)]),
        ("rejected", [("dying", "rejected", 1)]),
        ("expired", [("dying", "expired", 1)]),
        ("returned too often", [("dying", "delivery_limit", 1)]),
    ]
    assert "no such account" in str(api.get("queues", "/", "DLQ", "messages"))

    assert get(channel, "full", auto_ack=True).text == "in the way"
    held_back = await_message(channel, "full")
    assert (held_back.text, deaths(held_back)) == ("held back", [("retired", "rejected", 1)])


def test_ledgers(channel):
    ways_out = ["acknowledged", "rejected", "expired", "discarded", "purged", "lost"]
    assert figures(channel, "ledger", "entered", "waiting", *ways_out) == [7, 1, 1, 1, 1, 1, 1, 1]
    assert texts(drain(channel, "ledger")) == ["due"]
    assert figures(channel, "overflowing", "entered", "dropped") == [2, 1]
    assert figures(channel, "dying", "entered", "dead-lettered") == [4, 4]
    assert figures(channel, "dead", "entered", "moved") == [4, 1]


def test_trace_of_a_message_from_the_first_log(api):
    message = traces.only(api, "finished")
    assert traces.kinds(message) == ["published", "routed", "delivered", "acknowledged"]
    assert api.get("trace", "/", "finished")["history"]["problems"] == []


def test_policy_and_owner(api, channel):
    policy = api.get("policies", "/", "short")
    assert (policy["pattern"], policy["priority"]) == ("^limited$", 4)
    assert api.get("queues", "/", "limited")["owner"] == "payments on call"
    store(channel, "limited", "fits")
    with pytest.raises(pika.exceptions.NackError):
        store(channel, "limited", "one too many")


def test_users_permissions_and_the_second_host(broker, api):
    assert {it["name"] for it in api.get("users")} == {"ann", "bob", "guest", "imported", "teller"}
    assert {it["name"] for it in api.get("vhosts")} == {"/", "branch"}
    assert api.get("vhosts", "branch")["description"] == "a second host"
    assert Api(broker, "teller", "teller's secret").get("whoami")["tags"] == ["monitoring"]
    assert Api(broker, "imported", "old secret").get("whoami")["tags"] == ["management"]
    assert Api(broker, "teller", "a guess").send("GET", path("whoami")).status_code == 401
    [topics] = api.get("topic-permissions", "branch", "teller")
    assert (topics["exchange"], topics["write"], topics["read"]) == ("amq.topic", "^a", "^b")

    url = f"amqp://teller:teller%27s%20secret@{broker.host}:{broker.amqp_port}/branch"
    with confirming_channel(url) as channel:
        assert texts(drain(channel, "till")) == ["coins", "notes"]
        with channel_error(403):
            channel.queue_declare("vault", durable=True)


def test_audit_log(api):
    log = api.send("GET", path("audit")).text
    for phrase in ("leaver", "a mistake", "the database has rolled back"):
        assert phrase in log


def test_streams(broker, channel):
    reader = consumer_with(channel, "readings", prefetch=10, stream_offset=1)
    store(channel, "readings", "r3")
    read = [(header(it, "x-stream-offset"), it.text) for it in reader.take(3)]
    assert read == [(1, "r1"), (2, "r2"), (3, "r3")]
    assert texts(collect(channel, "forwarded", 4)) == ["r0", "r1", "r2", "r3"]

    [published] = browse(broker.url, "from-redis")
    assert (published.method.routing_key, published.text) == ("redis.news", "by redis")


def test_stomp(broker):
    client = stomp.Client(broker)
    client.subscribe("/queue/from-stomp")
    first, second = client.receive_many(2)
    client.disconnect()
    assert (first.text, second.text) == ("by stomp", "plain text")
    assert (first.headers["colour"], first.headers["content-type"]) == ("red: dark", "text/plain")


def test_amqp10_message_and_durable_subscription(broker):
    with Peer(broker, container="bank") as peer:
        [message] = peer.drain(peer.receiver("from-amqp10", credit=0))
        assert (message.id, message.subject) == ("m-1", "greeting")
        assert (message.body, message.properties) == ({"a": [1, 2.5]}, {"sum": 9})

        peer.send("topic://payments", "small", durable("later", properties={"sum": 6}))
        assert peer.bodies(
            "topic://payments",
            name="audit",
            filter=selector("sum > 5"),
            durability=proton.Terminus.DELIVERIES,
            expiry_policy=proton.Terminus.EXPIRE_NEVER,
        ) == ["large", "later"]


def test_amqp10_links_that_can_be_resumed(broker, channel):
    sender = amqp10_resuming.Sender("resumed")
    sender.unsettled = [b"exactly once"]
    with amqp10_wire.Wire(broker) as wire:
        sender.finish(wire)
    assert texts(drain(channel, "resumed")) == ["exactly once"]

    assert figures(channel, "reserved", "in-flight", "waiting") == [1, 0]
    receiver = amqp10_resuming.Receiver("reserved")
    with amqp10_wire.Wire(broker) as wire:
        receiver.finish(wire)
    assert receiver.handled == [RESERVED_BODY]


def test_jms_messages_and_durable_subscription(broker):
    with jms.Jms(jms.url_of(broker), clientID="desk") as client:
        client.listen("queue://from-jms")
        received = [client.receive() for _ in range(4)]
        bodies = [it.body for it in received]
        assert bodies == [{"amount": 7}, COMPRESSIBLE_TEXT, b"\0\xff", "committed"]
        assert received[0].properties["urgent"] is True
        assert received[0].expiration - received[0].timestamp == AGES_MILLIS

        for rate, currency in [("0.85", "GBP"), ("1.09", "EUR")]:
            client.send("topic://rates", client.message(rate, {"currency": currency}))
        session = client.new_session()
        topic = session.createTopic("rates")
        subscriber = session.createDurableSubscriber(topic, "euro", "currency = 'EUR'", False)
        subscriber.setMessageListener(client.inbox)
        assert [client.receive().body for _ in range(2)] == ["1.08", "1.09"]


def test_xa_branches(broker, api, channel):
    states = {it["xid"]: it["state"] for it in api.get("xa")}
    assert states == {xa.as_listed("in doubt"): "in_doubt", xa.as_listed("decided"): "rolled_back"}
    assert figures(channel, "xa-source", "in-flight", "waiting") == [1, 0]
    assert get(channel, "xa-target") is None

    with jms.Jms(jms.url_of(broker), factory=jms.xa_factory) as client:
        branches = xa.Branches(client)
        assert sorted(branches.recover()) == ["decided", "in doubt"]
        branches.commit("in doubt")
        with pytest.raises(JavaError):
            branches.commit("decided")

    assert texts(collect(channel, "xa-target", 1)) == ["in doubt"]
    assert figures(channel, "xa-source", "in-flight", "acknowledged") == [0, 1]


def test_kafka_records_and_group(broker):
    with contextlib.closing(kafka.Consumer(broker, group_id="auditors")) as consumer:
        [position] = consumer.committed([confluent_kafka.TopicPartition("trades", 0)])
        records = consumer.read("trades").take(2 * len(kafka_wire.CODECS))

    assert (position.offset, position.metadata) == (3, "a note")
    assert [(it.offset(), it.headers()) for it in records] == [
        (offset, [("codec", kafka_wire.CODECS[offset // 2].encode())]) for offset in range(10)
    ]
    assert {(it.key(), it.value().decode(), it.timestamp()[1]) for it in records} == {
        (b"k", COMPRESSIBLE_TEXT, RECORD_TIMESTAMP)
    }


def test_kafka_producers_transactions_and_cleanup(broker, api):
    def offsets_and_values(topic, **options):
        return [(it.offset, it.value) for it in wire.records(topic, **options)]

    assert api.get("queues", "/", "trades")["arguments"]["x-max-length-bytes"] == 2**40
    with kafka_wire.Wire(broker) as wire:
        assert offsets_and_values("trimmed") == [(2, b"t2")]
        assert offsets_and_values("latest") == [(2, b"only"), (3, b"new")]

        fetched = wire.fetch("booked", committed=True)
        booker = kafka_wire.batches_in(fetched)[-1].producer_id
        assert wire.new_writer("booker").id == booker

        [batch] = kafka_wire.batches_in(wire.fetch("numbered"))
        writer = kafka_wire.Writer(batch.producer_id, batch.producer_epoch)
        assert wire.new_writer().id not in (writer.id, booker)
        assert wire.append("numbered", b"once", writer=writer) == 0
        assert wire.values("numbered") == [b"once"]
    with contextlib.closing(kafka.Consumer(broker)) as consumer:
        assert consumer.read("booked").values(1) == [b"committed"]


def test_mqtt(broker, channel):
    address = broker.host, broker.mqtt_port
    with contextlib.closing(PahoClient(address, V5)) as watcher:
        watcher.connect("watcher")
        watcher.subscribe("doors/#")
        [retained] = watcher.drain()
        assert (retained.topic, retained.payload, retained.retain) == (
            "doors/front",
            b"closed",
            True,
        )
        assert retained.properties["content_type"] == "text/plain"
        watcher.subscribe("wills/#")
        watcher.publish("doors/side", "new")
        watcher.next()

        # A library would know nothing of the packet ids that this session has in flight.
        with contextlib.closing(RawClient(address, V5)) as sensor:
            assert sensor.connect("sensor", clean=False, session_expiry=60).session_present
            arrived = sensor.take(4)
            doors = [it for it in arrived if it.topic != "tasks"]
            assert [(it.payload, it.dup) for it in doors] == [
                (b"closed", True),
                (b"ajar", False),
                (b"new", False),
            ]
            assert [it.properties["subscription_ids"] for it in doors] == [[7]] * 3
            assert [it.payload for it in arrived if it.topic == "tasks"] == [b"sweep"]
            sensor.offer("$queue/from-mqtt", "half done", qos=2, packet_id=77)
            sensor.release(77)
        assert texts(drain(channel, "from-mqtt")) == ["half done"]

        # Its will has been waiting for the session's end.
        with contextlib.closing(PahoClient(address, V5)) as successor:
            successor.connect("meter")
        will = watcher.next()
        assert (will.topic, will.payload) == ("wills/meter", b"gone")


def test_xmpp_accounts_and_nodes(broker):
    with xmpp.session(broker, "ann") as ann, xmpp.session(broker, "bob") as bob:
        item = stanzas.roster(ann)["bob@localhost"]
        assert (item.get("name"), item.get("subscription")) == ("Bob", "both")
        assert item.findtext("{*}group") == "Desk"
        blocked = ann.ask("get", f"<blocklist xmlns='{stanzas.BLOCKING}'/>")
        assert [it.get("jid") for it in blocked.iterfind(".//{*}item")] == ["spam@localhost"]
        card = bob.ask("get", "<vCard xmlns='vcard-temp'/>", ann.bare)
        assert card.findtext(".//{*}FN") == "Ann Example"
        assert xmpp.body_of(stanzas.pubsub(bob, "<items node='news'/>", "get")) == "headline"

        stanzas.done(stanzas.publish(ann, "alarms", "fire"))
        bob.send(stanzas.presence())
        assert stanzas.take(bob, 3) == ["while you were out", "and again", "fire"]


def test_xmpp_session_that_can_be_resumed(broker, channel):
    token = get(channel, "xmpp-token")
    with xmpp.Stream(broker.xmpp_port).log_in("ann") as phone:
        earlier = SimpleNamespace(jid=None, token=token.text, received=header(token, "received"))
        assert xmpp.name_of(phone.resume(earlier)) == "resumed"
        assert stanzas.take(phone, 1) == ["unacknowledged"]

        store(channel, "jobs", "a job")
        assert stanzas.take(phone, 1) == ["a job"]
        stanzas.done(stanzas.publish(phone, "weather", "rain"))
        assert stanzas.take(phone, 1) == ["rain"]
