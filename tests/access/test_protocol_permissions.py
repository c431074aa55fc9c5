"""Each operation of each protocol works with the permissions in its row, and not with one fewer."""

import re

import pytest
from proton import Link, Terminus

from access import xmpp_operations as xmpp
from access.operations import (
    amqp,
    amqp10,
    amqp10_receive,
    amqp10_relay,
    amqp10_reply,
    amqp10_send,
    amqp10_transaction,
    in_transaction,
    jms,
    jms_browse,
    jms_consume,
    jms_destroy,
    jms_durable_subscription,
    jms_reply,
    jms_request,
    jms_send,
    jms_temporary_topic,
    jms_transaction,
    kafka,
    kafka_add_partitions,
    kafka_call,
    kafka_join,
    kafka_transaction,
    mqtt_publish,
    mqtt_subscribe,
    mqtt_will,
    over_redis,
    stomp,
)
from access.people import EVERYTHING, RefusedError, add_user, allow_topics, guest
from support.api import Api
from support.kafka_wire import TOPIC_RESOURCE
from support.mqtt.wire import V3_1_1
from support.proton import durable, symbols

TOPIC_WRITE = "write:amq.topic topic-write"
TOPIC_READ = "read:amq.topic topic-read"
DEAD_LETTERS = {"x-dead-letter-exchange": "x"}
VIRTUAL = "Consumer.A.VirtualTopic.t"
S = {"resource_type": TOPIC_RESOURCE, "resource_name": "s"}
RESUMABLE = {"rcv_settle_mode": Link.RCV_SECOND, "timeout": 1}


# The queue `q` and the exchanges `x` and `y` exist, and `new` does not. The topic is `t`.
# For Kafka there are also the stream `s` and the group `g`.
OPERATIONS = {
    "amqp exchange.declare": ("configure:new", amqp(lambda c: c.exchange_declare("new"))),
    "amqp alternate exchange": (
        "configure:new read:new write:x",
        amqp(lambda c: c.exchange_declare("new", arguments={"alternate-exchange": "x"})),
    ),
    "amqp exchange, passive": ("read:x", amqp(lambda c: c.exchange_declare("x", passive=True))),
    "amqp exchange.delete": ("configure:x", amqp(lambda c: c.exchange_delete("x"))),
    "amqp exchange.bind": ("read:x write:y", amqp(lambda c: c.exchange_bind("y", "x"))),
    "amqp exchange.unbind": ("read:x write:y", amqp(lambda c: c.exchange_unbind("y", "x"))),
    "amqp queue.declare": ("configure:new", amqp(lambda c: c.queue_declare("new"))),
    "amqp dead-letter exchange": (
        "configure:new read:new write:x",
        amqp(lambda c: c.queue_declare("new", arguments=DEAD_LETTERS)),
    ),
    "amqp queue, passive": ("read:q", amqp(lambda c: c.queue_declare("q", passive=True))),
    "amqp queue.bind": ("read:x write:q", amqp(lambda c: c.queue_bind("q", "x"))),
    "amqp queue.unbind": ("read:x write:q", amqp(lambda c: c.queue_unbind("q", "x"))),
    "amqp topic binding": (
        f"{TOPIC_READ} write:q",
        amqp(lambda c: c.queue_bind("q", "amq.topic", "t")),
    ),
    "amqp queue.purge": ("read:q", amqp(lambda c: c.queue_purge("q"))),
    "amqp queue.delete": ("configure:q", amqp(lambda c: c.queue_delete("q"))),
    "amqp publish": ("write:x", amqp(lambda c: c.basic_publish("x", "", "m"))),
    "amqp publish by default": ("write:amq.default", amqp(lambda c: c.basic_publish("", "q", "m"))),
    "amqp publish to one queue": ("write:q", amqp(lambda c: c.basic_publish("", "q", "m"))),
    "amqp publish a topic": (TOPIC_WRITE, amqp(lambda c: c.basic_publish("amq.topic", "t", "m"))),
    "amqp topic by address": (TOPIC_WRITE, amqp(lambda c: c.basic_publish("", "amq.topic/t", "m"))),
    "amqp direct reply": (
        "write:amq.default",
        amqp(lambda c: c.basic_publish("", "amq.rabbitmq.reply-to.gone", "m")),
    ),
    "amqp transaction": ("write:x", amqp(in_transaction)),
    "amqp get": ("read:q", amqp(lambda c: c.basic_get("q"))),
    "amqp consume": ("read:q", amqp(lambda c: c.basic_consume("q", print))),
    "amqp browse": (
        "read:q",
        amqp(lambda c: c.basic_consume("q", print, True, arguments={"x-browse": True})),
    ),
    "amqp status": ("read:q", amqp(lambda c: c.basic_get("amq.status.q", auto_ack=True))),
    "amqp 1.0 send to a queue": ("write:q", amqp10_send("q")),
    "amqp 1.0 send exactly once": ("write:q", amqp10_send("q", **RESUMABLE)),
    "amqp 1.0 send to a new queue": ("configure:new write:new", amqp10_send("new")),
    "amqp 1.0 send to an exchange": (
        "write:amq.fanout",
        amqp10(
            lambda peer: peer.outcome(
                peer.transfer(peer.sender("/exchanges/amq.fanout"), durable())
            )
        ),
    ),
    "amqp 1.0 send to a topic": (TOPIC_WRITE, amqp10_send("topic://t")),
    "amqp 1.0 relay to a queue": ("write:q", amqp10_relay("q")),
    "amqp 1.0 relay to a new queue": ("configure:new write:new", amqp10_relay("new")),
    "amqp 1.0 relay to a topic": (TOPIC_WRITE, amqp10_relay("topic://t")),
    "amqp 1.0 transaction": ("write:q", amqp10(amqp10_transaction)),
    "amqp 1.0 reply": ("write:amq.default", amqp10_reply),
    "amqp 1.0 receive from a queue": ("read:q", amqp10_receive("q")),
    "amqp 1.0 receive exactly once": ("read:q", amqp10_receive("q", **RESUMABLE)),
    "amqp 1.0 receive from a new queue": ("configure:new read:new", amqp10_receive("new")),
    "amqp 1.0 browse": ("read:q", amqp10_receive("q", distribution_mode=Terminus.DIST_MODE_COPY)),
    "amqp 1.0 subscribe to an exchange": ("read:x", amqp10_receive("/exchanges/x/k")),
    "amqp 1.0 subscribe to a topic": (TOPIC_READ, amqp10_receive("topic://t")),
    "amqp 1.0 durable subscription": (
        TOPIC_READ,
        amqp10_receive("topic://t", durability=Terminus.DELIVERIES),
    ),
    "amqp 1.0 shared subscription": (
        TOPIC_READ,
        amqp10_receive("topic://t", capabilities=symbols("shared")),
    ),
    "mqtt publish at QoS 0": (TOPIC_WRITE, mqtt_publish("t", qos=0)),
    "mqtt publish at QoS 1": (TOPIC_WRITE, mqtt_publish("t")),
    "mqtt publish at QoS 2": (TOPIC_WRITE, mqtt_publish("t", qos=2, lasting=True)),
    "mqtt 3 publish": (TOPIC_WRITE, mqtt_publish("t", version=V3_1_1)),
    "mqtt retain": (TOPIC_WRITE, mqtt_publish("t/kept", retain=True)),
    "mqtt publish to a queue": ("write:q", mqtt_publish("$queue/q")),
    "mqtt publish to a new queue": ("configure:new write:new", mqtt_publish("$queue/new")),
    "mqtt will": (TOPIC_WRITE, mqtt_will("t")),
    "mqtt will for a new queue": ("configure:new write:new", mqtt_will("$queue/new")),
    "mqtt subscribe": (TOPIC_READ, mqtt_subscribe("t/#")),
    "mqtt 3 subscribe": (TOPIC_READ, mqtt_subscribe("t", version=V3_1_1)),
    "mqtt shared subscription": (TOPIC_READ, mqtt_subscribe("$share/group/t")),
    "mqtt $SYS": (TOPIC_READ, mqtt_subscribe("$SYS/#")),
    "mqtt take from a queue": ("read:q", mqtt_subscribe("$queue/q")),
    "mqtt take from a new queue": ("configure:new read:new", mqtt_subscribe("$queue/new")),
    "stomp send to a queue": ("write:q", stomp("SEND", "/queue/q")),
    "stomp send to a new queue": ("configure:new write:new", stomp("SEND", "/queue/new")),
    "stomp send to an exchange": ("write:x", stomp("SEND", "/exchange/x/k")),
    "stomp send to a topic": (TOPIC_WRITE, stomp("SEND", "/topic/t")),
    "stomp request": ("write:q", stomp("SEND", "/queue/q", **{"reply-to": "/temp-queue/r"})),
    "stomp reply": ("write:amq.default", stomp("SEND", "/reply-queue/q")),
    "stomp subscribe to a queue": ("read:q", stomp("SUBSCRIBE", "/amq/queue/q")),
    "stomp subscribe to a new queue": ("configure:new read:new", stomp("SUBSCRIBE", "/queue/new")),
    "stomp browse": ("read:q", stomp("SUBSCRIBE", "/queue/q", browser="true")),
    "stomp subscribe to an exchange": ("read:x", stomp("SUBSCRIBE", "/exchange/x/k")),
    "stomp subscribe to a topic": (TOPIC_READ, stomp("SUBSCRIBE", "/topic/t")),
    "stomp durable subscription": (
        f"{TOPIC_READ} configure:new write:new read:new",
        stomp("SUBSCRIBE", "/topic/t", durable="true", **{"x-queue-name": "new"}),
    ),
    "stomp end a durable subscription": (
        "configure:q",
        stomp("UNSUBSCRIBE", "/topic/t", durable="true", **{"x-queue-name": "q"}),
    ),
    "jms send to a queue": ("write:q", jms_send("queue://q")),
    "jms send to a new queue": ("configure:new write:new", jms_send("queue://new")),
    "jms send to a topic": (TOPIC_WRITE, jms_send("topic://t")),
    "jms send to a virtual topic": (TOPIC_WRITE, jms_send("topic://VirtualTopic.t")),
    "jms send to a composite": (
        f"{TOPIC_WRITE} configure:new write:new",
        jms_send("queue://new,topic://t"),
    ),
    "jms transaction": ("write:q", jms(jms_transaction)),
    "jms request": ("write:q", jms(jms_request)),
    "jms reply to a temporary queue": ("write:amq.default", jms_reply("createTemporaryQueue")),
    "jms reply to a temporary topic": (TOPIC_WRITE, jms_reply("createTemporaryTopic")),
    "jms consume from a temporary topic": (TOPIC_READ, jms(jms_temporary_topic)),
    "jms consume from a queue": ("read:q", jms_consume("queue://q")),
    "jms consume from a new queue": ("configure:new read:new", jms_consume("queue://new")),
    "jms browse": ("read:q", jms(jms_browse)),
    "jms subscribe to a topic": (TOPIC_READ, jms_consume("topic://t")),
    "jms subscribe to a wildcard": (TOPIC_READ, jms_consume("topic://t.>")),
    "jms consume from a composite": (f"{TOPIC_READ} read:q", jms_consume("queue://q,topic://t")),
    "jms consume from a virtual topic": (
        f"{TOPIC_READ} configure:{VIRTUAL} write:{VIRTUAL} read:{VIRTUAL}",
        jms_consume(f"queue://{VIRTUAL}"),
    ),
    "jms durable subscription and its end": (TOPIC_READ, jms(jms_durable_subscription)),
    "jms destroy a queue": ("configure:q", jms(jms_destroy)),
    "redis PUBLISH": (TOPIC_WRITE, over_redis("PUBLISH t m")),
    "redis SPUBLISH": (TOPIC_WRITE, over_redis("SPUBLISH t m")),
    "redis MULTI": (TOPIC_WRITE, over_redis("MULTI", "PUBLISH t m", "EXEC")),
    "redis SUBSCRIBE": (TOPIC_READ, over_redis("SUBSCRIBE t")),
    "redis PSUBSCRIBE": (TOPIC_READ, over_redis("PSUBSCRIBE t/*")),
    "redis SSUBSCRIBE": (TOPIC_READ, over_redis("SSUBSCRIBE t")),
    "kafka produce": ("write:s", kafka(lambda wire: wire.produce("s", b"m"))),
    "kafka produce by default": ("write:amq.default", kafka(lambda wire: wire.produce("s", b"m"))),
    "kafka fetch": ("read:s", kafka(lambda wire: wire.fetch("s"))),
    "kafka list offsets": ("read:s", kafka(lambda wire: wire.look_up("s", 0))),
    "kafka describe a topic": ("read:s", kafka(lambda wire: wire.describe("s"))),
    "kafka describe configs": ("read:s", kafka_call("DescribeConfigs", "results", resources=[S])),
    "kafka create a topic": ("configure:new", kafka(lambda wire: wire.create("new"))),
    "kafka first use": ("configure:new", kafka(lambda wire: wire.describe("new", creating=True))),
    "kafka route a topic to an exchange": (
        "configure:new read:new write:x",
        kafka(lambda wire: wire.create("new", {"waybill.exchange": "x"})),
    ),
    "kafka alter configs": ("configure:s", kafka(lambda wire: wire.alter("s", {"segment.ms": 9}))),
    "kafka route by altering": (
        "configure:s read:s write:x",
        kafka(lambda wire: wire.alter("s", {"waybill.exchange": "x"})),
    ),
    "kafka add partitions": ("configure:s", kafka(kafka_add_partitions)),
    "kafka delete records": ("configure:s", kafka(lambda wire: wire.delete_records("s", 0))),
    "kafka delete a topic": (
        "configure:s",
        kafka_call("DeleteTopics", "responses", topics=[{"name": "s"}]),
    ),
    "kafka join a group": ("read:joined", kafka(kafka_join)),
    "kafka commit an offset": ("read:g read:s", kafka(lambda it: it.commit_offset("g", "s", 1))),
    "kafka fetch an offset": ("read:g read:s", kafka(lambda wire: wire.committed("g", "s"))),
    "kafka describe a group": ("read:g", kafka_call("DescribeGroups", "groups", groups=["g"])),
    "kafka delete a group": (
        "configure:g",
        kafka_call("DeleteGroups", "results", groups_names=["g"]),
    ),
    "kafka take a transactional id": ("write:id", kafka(lambda wire: wire.init("id"))),
    "kafka add to a transaction": (
        "write:id write:s",
        kafka_transaction(lambda wire, writer: wire.enlist(writer, "s")),
    ),
    "kafka produce in a transaction": (
        "write:id write:s",
        kafka_transaction(lambda wire, writer: wire.produce("s", b"m", writer=writer)),
    ),
    "kafka offsets in a transaction": (
        "write:id read:g read:s",
        kafka_transaction(lambda wire, writer: wire.commit_offset_in(writer, "g", "s", 1)),
    ),
    "kafka end a transaction": (
        "write:id",
        kafka_transaction(lambda wire, writer: wire.end(writer, commit=False)),
    ),
    "xmpp send to a queue": ("write:q", xmpp.message("q@queue.localhost")),
    "xmpp send to a new queue": ("configure:new write:new", xmpp.message("new@queue.localhost")),
    "xmpp take from a queue": ("read:q", xmpp.presence("q@queue.localhost")),
    "xmpp take from a new queue": ("configure:new read:new", xmpp.presence("new@queue.localhost")),
    "xmpp chat": ("write:amq.xmpp.guest", xmpp.message("guest@localhost")),
    "xmpp chat by default": ("write:amq.default", xmpp.message("guest@localhost")),
    "xmpp ask for presence": (
        "write:amq.xmpp.guest",
        xmpp.presence("guest@localhost", "subscribe"),
    ),
    "xmpp directed presence": ("write:amq.xmpp.guest", xmpp.presence("guest@localhost")),
    "xmpp iq to a client": ("write:amq.xmpp.guest", xmpp.iq_to_guest),
    "xmpp create a node": (TOPIC_WRITE, xmpp.pubsub("<create node='t/made'/>")),
    "xmpp publish": (TOPIC_WRITE, xmpp.pubsub(xmpp.PUBLISH)),
    "xmpp retract": (TOPIC_WRITE, xmpp.on_item("<retract node='t/item'><item id='1'/></retract>")),
    "xmpp purge": (TOPIC_WRITE, xmpp.on_item("<purge node='t/item'/>", "#owner")),
    "xmpp retrieve items": (TOPIC_READ, xmpp.on_item("<items node='t/item'/>")),
    "xmpp subscribe a session": (TOPIC_READ, xmpp.pubsub("<subscribe node='t/a' jid='{full}'/>")),
    "xmpp subscribe an account": (TOPIC_READ, xmpp.pubsub("<subscribe node='t/b' jid='{bare}'/>")),
}


@pytest.fixture(scope="module")
def user(shared_broker):
    return add_user(shared_broker)


def grant(user, permissions):
    def pattern(access):
        names = [it.split(":")[1] for it in permissions if it.startswith(f"{access}:")]
        return f"^({'|'.join(map(re.escape, names))})$"

    def topics(access):
        return (
            r"^(t|\$SYS|VirtualTopic|jms-temp-topic)(\.|$)"
            if f"topic-{access}" in permissions
            else "^other$"
        )

    Api(user.broker).put("permissions", "/", user.name, **{it: pattern(it) for it in EVERYTHING})
    allow_topics(user, write=topics("write"), read=topics("read"))


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_needs_exactly_its_permissions(user, name):
    needs, operation = OPERATIONS[name]
    with guest(user.broker).amqp() as connection:
        channel = connection.channel()
        channel.queue_delete("new")
        channel.queue_delete("s")
        channel.exchange_delete("new")
        channel.queue_declare("q", durable=True)
        channel.queue_purge("q")
        channel.exchange_declare("x")
        channel.exchange_declare("y")

    for withheld in needs.split():
        grant(user, set(needs.split()) - {withheld})
        with pytest.raises(RefusedError):
            operation(user)
        assert Api(user.broker).get("queues", "/", "q")["messages"] == 0
        Api(user.broker).send("DELETE", "/api/queues/%2F/new")
        Api(user.broker).send("DELETE", f"/api/queues/%2F/{VIRTUAL}")

    grant(user, needs.split())
    operation(user)
