"""The report follows from what real clients do."""

import contextlib

import pika
import proton
import pytest
import stomp

from desk.reports import Report
from support.bridge.jms import NON_PERSISTENT, TRANSACTED, Jms, failover_url_of, url_of
from support.client import Consumer, declare_queue, get, unique
from support.features import (
    HOUR,
    await_status,
    consumer_with,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    store,
    transactional,
)
from support.kafka import Producer
from support.kafka_wire import Wire
from support.mqtt import Clients
from support.proton import Peer, durable
from support.stomp import Client as Stomp
from support.waiting import wait_until


@pytest.fixture
def report(api):
    return lambda queue: Report(api.get("guarantees", "/", queue))


@pytest.fixture
def mqtt(broker):
    clients = Clients(broker.mqtt_port)
    yield clients
    clients.close()


def test_an_unused_queue_promises_nothing_yet(report, queue):
    assert (report(queue)["delivery"], report(queue)["level"]) == ("unknown", "unknown")


def test_with_careful_clients_the_weakest_link_is_the_single_copy(report, channel, queue):
    store(channel, queue, "payment", dedup="p-1")
    channel.basic_ack(Consumer(channel, queue).next().tag)

    result = report(queue)

    assert (result["delivery"], result["level"]) == ("at least once", "good")
    assert result["weakest"]["aspect"] == "clustering"
    assert len(result["aspects"]) == 6


def test_names_the_consumer_that_uses_auto_ack_also_after_it_has_left(report, url, queue):
    parameters = pika.URLParameters(url)
    parameters.client_properties = {"connection_name": "shipping"}
    with pika.BlockingConnection(parameters) as connection:
        Consumer(connection.channel(), queue, auto_ack=True, consumer_tag="worker-3")
        during = report(queue)

    for result in (during, report(queue)):
        assert result["summary"].startswith("at most once. Consumer 'worker-3' of AMQP")
        assert "'shipping'" in result["summary"]
        assert "uses auto-ack" in result["summary"]
        assert "acknowledge" in result["weakest"]["remedy"]


def test_a_get_without_acknowledgement_counts_too(report, channel, queue):
    get(channel, queue, auto_ack=True)

    assert "A get by" in report(queue).on("delivery")["finding"]


def test_gives_the_share_that_was_not_persistent_and_who_sent_it(report, broker, channel, queue):
    store(channel, queue, *"x" * 22)
    billing = Stomp(broker, client_id="billing")
    billing.send(f"/queue/{queue}", *"xxx", persistent="false")
    billing.disconnect()

    weakest = report(queue)["weakest"]

    assert weakest["finding"].startswith(
        "12% of messages were not persistent, from STOMP 1.2 client 'billing'"
    )
    assert "persistent:false" in weakest["remedy"]


def test_a_publisher_without_confirms_is_weak_and_one_without_ids_may_repeat(
    report, connection, channel, queue
):
    store(channel, queue, "confirmed")
    assert report(queue).level("failover") == "caution"
    assert "x-dedup-id" in report(queue).on("failover")["remedy"]

    store(connection.channel(), queue, "unconfirmed")
    await_status(channel, queue, entered=2)
    assert report(queue).level("failover") == "weak"
    assert report(queue).on("failover")["finding"].startswith("50% of messages were sent without")


def test_a_stomp_send_without_a_receipt_is_unconfirmed(report, broker, channel, queue):
    client = stomp.Connection12([(broker.host, broker.stomp_port)])
    client.connect("guest", "guest", wait=True)
    client.send(f"/queue/{queue}", "no receipt")
    await_status(channel, queue, entered=1)
    client.disconnect()

    assert report(queue).level("failover") == "weak"
    assert "receipt" in report(queue).on("failover")["remedy"]


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"durable": False}, "not durable"),
        ({"exclusive": True, "durable": False}, "ends with its connection"),
        ({"durable": True, "auto_delete": True}, "last consumer leaves"),
        ({"durable": True, "arguments": {"x-expires": 60_000}}, "unused for a while"),
        ({"durable": True, "arguments": {"x-max-length": 5}}, "drops its oldest"),
    ],
)
def test_a_queue_may_be_its_own_weakest_link(report, channel, options, phrase):
    queue = channel.queue_declare(unique("q"), **options).method.queue

    assert report(queue)["delivery"] == "at most once"
    assert phrase in report(queue)["weakest"]["finding"]


def test_rejected_messages_with_nowhere_to_go_are_pointed_out(report, channel, queue):
    store(channel, queue, "poison")
    reject_next(channel, queue)
    await_status(channel, queue, rejected=1)

    assert "1 rejected" in report(queue).on("delivery")["finding"]


def test_a_dead_letter_queue_is_judged_by_what_the_broker_moves_there(report, channel):
    quotes, dead = queue_and_dead_letters(channel, message_ttl=0)
    publish(channel, quotes, "transient")
    await_status(channel, dead, ready=1)

    assert "not persistent, from other queues" in report(dead).on("persistence")["finding"]
    assert report(dead).level("failover") == "good"


def test_an_operator_who_moves_messages_is_no_publisher_but_the_messages_count(
    report, api, channel, queue
):
    aside = declare_queue(channel)
    store(channel, queue, "payment", dedup="p-1")
    store(channel, aside, "stored")
    publish(channel, aside, "transient")
    await_status(channel, aside, ready=2)

    api.post("queues", "/", aside, "move", to=queue, all=True)

    result = report(queue)
    assert result.level("failover") == "good"
    assert result.on("transactions")["finding"].startswith("None is used")
    assert result.on("persistence")["finding"] == (
        "33% of messages were not persistent, from other queues."
    )


def test_a_delayed_message_counts_once(report, channel, queue):
    store(channel, queue, "later", delay=1)
    publish(channel, queue, "transient")
    await_status(channel, queue, ready=2)

    assert report(queue).on("persistence")["finding"].startswith("50% of messages")


def test_competing_consumers_keep_order_only_within_groups(report, channel):
    grouped, plain = declare_queue(channel), declare_queue(channel)
    single = queue_with(channel, single_active_consumer=True)
    for queue in (grouped, plain, single):
        consumer_with(channel, queue)
        consumer_with(channel, queue)
        store(channel, queue, "one", group="account" if queue == grouped else None)

    levels = [report(queue).level("ordering") for queue in (grouped, plain, single)]

    assert levels == ["good", "caution", "good"]


def test_tells_of_transactions(report, connection, queue):
    channel = transactional(connection)
    store(channel, queue, "one")
    channel.tx_commit()
    channel.basic_ack(get(channel, queue).tag)
    channel.tx_commit()

    finding = report(queue).on("transactions")["finding"]

    assert finding.startswith("All messages were sent in transactions, and transactions have")


@pytest.mark.parametrize(
    ("lasting", "qos", "delivery", "remedy"),
    [
        (False, 1, "at most once", "clean session"),
        (True, 0, "at most once", "Subscribe at QoS 1"),
        (True, 1, "at least once", "QoS 2"),
    ],
)
def test_an_mqtt_subscription_is_as_good_as_its_session_and_its_qos(
    api, report, mqtt, lasting, qos, delivery, remedy
):
    topic, client_id = unique("t"), unique("device")
    subscriber = mqtt.paho(client_id, lasting=lasting)
    subscriber.subscribe(topic, qos=qos)
    mqtt.publish(topic, "reading", qos=1)
    subscriber.next()
    [name] = [each["name"] for each in api.get("guarantees", name=client_id)]
    wait_until(lambda: api.get("ledger", "/", name)["acknowledged"], "it is settled")

    result = report(name)

    assert (result["kind"], result["delivery"]) == ("subscription", delivery)
    assert remedy in result["weakest"]["remedy"]


@pytest.mark.parametrize(
    ("url_for", "options", "level", "remedy"),
    [
        (url_of, {"useAsyncSend": True}, "weak", "Turn useAsyncSend off"),
        (failover_url_of, {"useAsyncSend": True}, "weak", "Turn useAsyncSend off"),
        (url_of, {}, "caution", "failover: URL"),
        (failover_url_of, {}, "good", ""),
    ],
    ids=["asynchronous", "asynchronous on failover", "synchronous", "synchronous on failover"],
)
def test_a_jms_send_is_as_good_as_its_factory_and_its_url(
    report, broker, channel, queue, url_for, options, level, remedy
):
    with Jms(url_for(broker), **options) as client:
        client.send(f"queue://{queue}", "payment")
        await_status(channel, queue, entered=1)

    assert report(queue).level("failover") == level
    assert remedy in (report(queue).on("failover").get("remedy") or "")


def test_names_the_jms_client_that_is_not_persistent(report, broker, channel, queue):
    with Jms(url_of(broker), clientID="ticker") as client:
        client.producer.setDeliveryMode(NON_PERSISTENT)
        client.send(f"queue://{queue}", "quote")
        await_status(channel, queue, entered=1)

    persistence = report(queue).on("persistence")

    assert "from OpenWire 12 client 'ticker'" in persistence["finding"]
    assert "DeliveryMode.PERSISTENT" in persistence["remedy"]


def test_jms_auto_acknowledge_is_at_least_once(report, broker, channel, queue):
    """Unlike AMQP's auto-ack, it acknowledges after the listener has returned."""
    with Jms(failover_url_of(broker)) as client:
        client.listen(f"queue://{queue}")
        client.send(f"queue://{queue}", "payment")
        await_status(channel, queue, acknowledged=1)

        assert (report(queue)["delivery"], report(queue)["level"]) == ("at least once", "good")


def test_tells_of_transacted_jms_sessions(report, broker, queue):
    with Jms(url_of(broker)) as client:
        session = client.new_session(TRANSACTED)
        session.createProducer(session.createQueue(queue)).send(client.message("one"))
        session.commit()
        session.createConsumer(session.createQueue(queue)).receive()
        session.commit()

    finding = report(queue).on("transactions")["finding"]

    assert finding.startswith("All messages were sent in transactions, and transactions have")
    assert report(queue).level("failover") != "weak"


@pytest.mark.parametrize(
    ("durable", "delivery", "remedy"),
    [(False, "at most once", "durable subscriber"), (True, "at least once", "")],
)
def test_a_jms_subscription_is_as_good_as_it_is_durable(
    api, report, broker, durable, delivery, remedy
):
    name = unique("t")
    with Jms(failover_url_of(broker), clientID=name) as client:
        session, topic = client.session, client.session.createTopic(name)
        subscriber = (
            session.createDurableSubscriber(topic, "s")
            if durable
            else session.createConsumer(topic)
        )
        client.send(f"topic://{name}", "reading")
        subscriber.receive()
        [queue] = [
            each["destination"] for each in api.get("bindings") if each["routing_key"] == name
        ]
        wait_until(lambda: api.get("ledger", "/", queue)["acknowledged"], "it is settled")

        result = report(queue)

    assert result["delivery"] == delivery
    assert remedy in result["weakest"]["remedy"]


@pytest.mark.parametrize(
    ("options", "level", "remedy"),
    [
        ({"snd_settle_mode": proton.Link.SND_SETTLED}, "weak", "Send unsettled"),
        ({}, "caution", "resumable link"),
        ({"rcv_settle_mode": proton.Link.RCV_SECOND, "timeout": 60}, "good", ""),
    ],
    ids=["settled", "unsettled", "resumable"],
)
def test_an_amqp_1_0_sender_is_as_good_as_its_link(
    report, broker, channel, queue, options, level, remedy
):
    with Peer(broker) as peer:
        peer.transfer(peer.sender(queue, **options), durable("payment"))
    await_status(channel, queue, entered=1)

    assert report(queue).level("failover") == level
    assert remedy in (report(queue).on("failover").get("remedy") or "")


def test_names_the_amqp_1_0_client_that_is_careless(report, broker, queue):
    with Peer(broker, container="ticker") as peer:
        peer.send(queue, proton.Message("quote"))
        peer.bodies(queue, snd_settle_mode=proton.Link.SND_SETTLED)

    assert "from AMQP 1.0 client 'ticker'" in report(queue).on("persistence")["finding"]
    assert "takes its messages settled" in report(queue).on("delivery")["finding"]


@pytest.mark.parametrize(
    ("options", "delivery"),
    [
        ({"dynamic": True}, "at most once"),
        ({"address": "topic://t"}, "at most once"),
        ({"address": "topic://t", "durability": proton.Terminus.DELIVERIES}, "at least once"),
    ],
    ids=["temporary queue", "subscription", "durable subscription"],
)
def test_says_that_a_durable_message_is_no_safer_than_where_it_waits(
    api, report, broker, options, delivery
):
    with Peer(broker) as peer:
        receiver = peer.receiver(**options)
        peer.send(receiver.remote_source.address, "durable")
        peer.settle(peer.take(receiver))
        [consumer] = api.get("consumers")

        assert report(consumer["queue"]["name"])["delivery"] == delivery


def test_a_stream_loses_nothing_to_transient_messages_or_auto_ack(report, channel):
    stream = queue_with(channel, queue_type="stream", partitions=2)
    readers = [Consumer(channel, stream, auto_ack=True) for _ in range(2)]
    publish(channel, stream, "transient", dedup="t-1")
    assert all(reader.next() for reader in readers)

    result = report(stream)

    assert (result["kind"], result["delivery"]) == ("stream", "at least once")
    assert result["level"] == "good"
    assert "no order between partitions" in result.on("ordering")["finding"]


@pytest.mark.parametrize(
    ("settings", "level", "advice"),
    [
        ({"acks": 0}, "weak", "acks=all"),
        ({"acks": 1}, "caution", "enable.idempotence=true"),
        ({"enable_idempotence": True}, "good", ""),
    ],
)
def test_a_kafka_producer_is_told_its_own_settings(report, broker, api, settings, level, advice):
    topic = unique("topic")
    api.put("queues", "/", topic, durable=True, type="stream")
    with contextlib.closing(Producer(broker, client_id="billing", **settings)) as producer:
        producer.send(topic, b"x")
        wait_until(lambda: api.get("queues", "/", topic)["messages"], "it has arrived")

    result = report(topic)

    failover = result.on("failover")
    assert failover["level"] == level
    assert advice in (failover["remedy"] or "")
    assert ("Kafka client 'billing'" in failover["finding"]) == bool(advice)
    assert result.level("ordering") == ("caution" if level == "caution" else "good")
    assert "transactional.id" in result.on("transactions")["finding"]


def test_kafka_transactions_are_idempotent_and_need_read_committed(report, broker):
    with Wire(broker) as kafka:
        topic, writer = kafka.new_topic({"retention.ms": -1}), kafka.new_writer(unique("writer"))
        kafka.append(topic, b"x", writer=writer)
        kafka.conclude(writer, commit=True)
        assert report(topic).level("delivery") == "unknown"
        kafka.records(topic)

    assert report(topic)["level"] == "good"
    assert "isolation.level=read_committed" in report(topic).on("transactions")["finding"]


def test_retention_and_compaction_do_not_wait_for_a_reader(report, broker, api):
    with Wire(broker) as kafka:
        limited = kafka.new_topic({"retention.ms": 2 * HOUR, "retention.bytes": 2048})
        compacted = kafka.new_topic({"cleanup.policy": "compact"})
    api.put("policies", "/", limited, pattern=f"^{limited}$", definition={"max-age": "1h"})

    by_limits, by_key = report(limited).on("delivery"), report(compacted).on("delivery")

    assert by_limits["level"] == by_key["level"] == "caution"
    assert "after 1h or beyond 2.0 KiB in a partition" in by_limits["finding"]
    assert "retention.ms" in by_limits["remedy"]
    assert "cleanup.policy" in by_key["remedy"]
