"""Sensors feed Kafka's consumers, and Kafka's producers feed workers, with no connector."""

from support.client import Consumer, confirming_channel, declare_queue, drain, texts, unique
from support.features import await_status, collect, queue_with, status
from support.kafka_wire import batch, checked, produce_fields
from support.mqtt import Clients
from support.waiting import PATIENCE_SECONDS


def leading_to(queue):
    return {"waybill.exchange": "", "waybill.routing.key": queue}


def test_mqtt_sensors_feed_a_consumer_and_each_keeps_its_partition(
    broker, wire, channel, closing, new_consumer, new_producer
):
    topic, sensors = wire.new_topic(partitions=8), [f"sensors.hall-{n}" for n in range(5)]
    channel.queue_bind(topic, "amq.topic", "sensors.#")
    mqtt, consumer = closing(Clients(broker.mqtt_port)), new_consumer()
    like_java = new_producer(partitioner="murmur2")

    for sensor in sensors:
        mqtt.publish(sensor.replace(".", "/"), "21.5")
        like_java.send(topic, b"calibrated", key=sensor)

    consumer.subscribe([topic])
    records = consumer.take(2 * len(sensors))
    for sensor in sensors:
        own = [record for record in records if record.key() == sensor.encode()]
        assert [record.value() for record in own] == [b"21.5", b"calibrated"]
        assert own[0].partition() == own[1].partition()


def test_producer_feeds_workers_by_key_and_the_topic_keeps_its_records(wire, channel, new_producer):
    topic = wire.new_topic({"waybill.exchange": "amq.topic", "waybill.routing.key": "orders.{key}"})
    queues = {key: declare_queue(channel) for key in ("eu", "us")}
    for key, queue in queues.items():
        channel.queue_bind(queue, "amq.topic", f"orders.{key}")
    producer = new_producer(compression_type="zstd")

    for key in ("eu", "nowhere", "us"):
        producer.send(topic, key * 50, key * 51, key=key)

    for key, queue in queues.items():
        assert texts(collect(channel, queue, 2)) == [key * 50, key * 51]
    assert wire.offset(topic) == 6


def test_worker_gets_only_what_is_committed(wire, channel, queue, new_producer):
    topic, producer = wire.new_topic(leading_to(queue)), new_producer(transactional_id=unique("id"))
    producer.init_transactions(PATIENCE_SECONDS)
    producer.begin_transaction()
    producer.send(topic, b"aborted")
    producer.abort_transaction(PATIENCE_SECONDS)
    producer.begin_transaction()
    producer.send(topic, b"first", b"second")
    assert status(channel, queue)["entered"] == 0

    producer.commit_transaction(PATIENCE_SECONDS)

    assert texts(collect(channel, queue, 2)) == ["first", "second"]


def test_routing_begins_with_the_records_after_it_is_set(wire, channel, topic, queue):
    wire.append(topic, b"history")

    checked(wire.alter(topic, leading_to(queue)))
    wire.append(topic, b"news")

    assert texts(collect(channel, queue, 1)) == ["news"]


def test_record_waits_for_room_in_its_queue(wire, channel):
    queue = queue_with(channel, max_length=1, overflow="reject-publish")

    wire.append(wire.new_topic(leading_to(queue)), b"a", b"b", b"c")

    taken = []
    while len(taken) < 3:
        taken += texts(collect(channel, queue, 1))
    assert taken == ["a", "b", "c"]


def test_topic_that_is_routed_to_itself_does_not_loop(wire, channel, queue):
    key = unique("loop")
    topic = wire.new_topic({"waybill.exchange": "amq.topic", "waybill.routing.key": key})
    for bound in (topic, queue):
        channel.queue_bind(bound, "amq.topic", key)

    for count, value in enumerate([b"first", b"second"], start=1):
        wire.append(topic, value)
        await_status(channel, queue, entered=count)

    assert texts(drain(channel, queue)) == ["first", "second"]


class Feed:
    """A topic that leads to a queue, and numbered records for it."""

    def __init__(self, broker, wire):
        self.broker = broker
        with confirming_channel(broker.url) as channel:
            self.queue = declare_queue(channel)
        self.topic = wire.new_topic(leading_to(self.queue))
        self.sent = []

    def next_values(self, count):
        values = [b"%d" % (len(self.sent) + number) for number in range(count)]
        self.sent += values
        return values

    def assert_each_came_once(self, wire):
        wire.append(self.topic, *self.next_values(1))
        with confirming_channel(self.broker.url) as channel:
            taken = Consumer(channel, self.queue).take(len(self.sent))
        assert [message.body for message in taken] == self.sent


def test_resent_records_reach_their_worker_once_through_kills(broker, wire, crash):
    feed, writer = Feed(broker, wire), wire.new_writer()

    for answered in (0, 1, 4):
        firsts = [len(feed.sent) + 50 * number for number in range(5)]
        batches = [batch(*feed.next_values(50), writer=writer, sequence=it) for it in firsts]
        for records in batches:
            wire.send("Produce", **produce_fields(feed.topic, records))
        for _ in range(answered):
            wire.read()
        wire = crash()
        assert [wire.offer(feed.topic, records).base_offset for records in batches] == firsts

    feed.assert_each_came_once(wire)


def test_transactions_reach_their_worker_once_through_kills(broker, wire, crash):
    feed, writer = Feed(broker, wire), wire.new_writer(unique("transactor"))

    for is_answered in (False, True):
        wire.append(feed.topic, *feed.next_values(1000), writer=writer)
        wire.send("EndTxn", committed=True, **writer.fields)
        if is_answered:
            wire.read()
        wire = crash()
        writer = wire.conclude(writer, commit=True)
    wire.append(feed.topic, b"left open", writer=writer)
    wire = crash()
    wire.new_writer(writer.transactional_id)

    feed.assert_each_came_once(wire)
