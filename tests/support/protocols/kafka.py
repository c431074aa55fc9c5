"""Kafka, by confluent-kafka.

It sends to topics whose `waybill.exchange` routes each record by its key, and reads a stream that
is bound to what it subscribes to.
"""

import itertools
import zlib

from confluent_kafka import KafkaError, KafkaException

from support import MIB
from support.client import connect
from support.features import await_message
from support.kafka import Consumer, Producer
from support.kafka_wire import OK, Record, Wire, error_of
from support.protocols.base import Below, Client, Delivery, Queue, Topic, present
from support.waiting import wait_until

TOPICS = "amq.topic"
OUTBOX = "outbox"
TEXT_HEADERS = {
    "content_type": "content-type",
    "content_encoding": "content-encoding",
    "correlation_id": "correlation-id",
    "message_id": "message-id",
    "type": "type",
    "app_id": "app-id",
    "user_id": "user-id",
    "reply_to": "reply-to",
}
# With one record in each batch, a response is the confirm of one.
PRODUCERS = {
    "acks1": {"acks": 1, "batch_num_messages": 1, "retries": 0},
    "idempotent": {"enable_idempotence": True, "batch_num_messages": 1},
    "commit": {},
}
LOSSES = (KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)
# After its correlation id: no throttling, and no error.
END_TXN_RESPONSES = (bytes(6), bytes(8))


class Kafka(Client):
    separator = "."
    confirmations = tuple(PRODUCERS)
    atomic_confirmations = ("commit",)
    has_queues = False
    has_transient_messages = False
    # It has headers for most, but no priority and no expiry.
    has_properties = False
    stamps_time = True

    def __init__(self, broker):
        super().__init__()
        self._broker = broker
        self._wire = Wire(broker)
        self._outboxes = set()
        self._producer = self._consumer = self._inbox = None
        self._losses = []
        self._commit_sizes = []

    def publish(self, destination, messages, confirmation="acks1"):
        exchange, key = _address_of(destination)
        # A transaction that a crash leaves open holds up its topic, so it does not share one.
        own = f"-{zlib.crc32(key.encode())}" if confirmation == "commit" else ""
        outbox = self._outbox(f"{OUTBOX}-{exchange}{own}", exchange)
        producer, reports = self._producer or self._start_producer(confirmation, outbox), []
        if confirmation == "commit":
            producer.begin_transaction()
        for message in messages:
            headers = _headers_of(message)
            producer.produce(
                outbox,
                message.body,
                key,
                headers=headers,
                on_delivery=lambda *it: reports.append(it),
            )
        if confirmation == "commit":
            self._commit_sizes.append(len(messages))
            self._insist(producer.commit_transaction)
        for number, message in enumerate(messages):
            self._await_report(reports, number)
            yield message

    def subscribe(self, source, *, acknowledging=False):
        if not self._inbox:
            self._inbox = self._wire.new_topic()
            self._consumer = Consumer(self._broker, on_error=self._losses.append).read(self._inbox)
        wildcard = ".#" if isinstance(source, Below) else ""
        with connect(self._broker.url) as connection:
            connection.channel().queue_bind(self._inbox, TOPICS, source.dotted + wildcard)

    def reply_address(self, destination):
        if isinstance(destination, Queue):
            return f"/queue/{destination.name}"
        return f"/topic/{destination.dotted}"

    def close(self):
        for client in filter(
            lambda it: it is not None, [self._producer, self._consumer, self._wire]
        ):
            client.close()
        self._producer = self._consumer = None

    @staticmethod
    def await_routing(broker):
        """Sends a last record through each topic, once no transaction holds that up."""
        with Wire(broker) as wire, connect(broker.url) as connection:
            channel = connection.channel()
            last = channel.queue_declare("", exclusive=True).method.queue
            channel.queue_bind(last, TOPICS, last)
            for topic in wire.call("Metadata", topics=None).topics:
                if topic.name.startswith(OUTBOX):
                    wire.new_writer(topic.name)
                    wire.append(topic.name, Record(b"", last.encode()))
                    await_message(channel, last, auto_ack=True)

    def confirms_in(self, stream):
        counts = itertools.accumulate(self._commit_sizes or itertools.repeat(1))
        for offset, response in _responses_in(stream):
            if response in END_TXN_RESPONSES if self._commit_sizes else _is_produced(response):
                yield offset, next(counts)

    def _poll(self, seconds):
        record = self._consumer.poll(seconds)
        self._check_connection()
        if record is not None:
            assert not record.error(), record.error()
            self._arrived.append(_delivery_of(record))

    def _outbox(self, name, exchange):
        if name not in self._outboxes:
            answer = self._wire.create(
                name, {"waybill.exchange": exchange, "waybill.routing.key": "{key}"}
            )
            assert error_of(answer) in (OK, "TOPIC_ALREADY_EXISTS"), answer
            self._outboxes.add(name)
        return name

    def _start_producer(self, confirmation, outbox):
        named = {"transactional_id": outbox} if confirmation == "commit" else {}
        self._producer = Producer(
            self._broker,
            on_error=self._losses.append,
            linger_ms=0,
            message_max_bytes=4 * MIB,
            **PRODUCERS[confirmation] | named,
        )
        if named:
            self._insist(self._producer.init_transactions)
        return self._producer

    def _insist(self, operation):
        """librdkafka goes on with an operation that has timed out when it is called again."""

        def is_done():
            try:
                operation(0.1)
            except KafkaException as error:
                self._producer.poll(0)
                self._check_connection()
                assert error.args[0].retriable(), error  # noqa: PT017
                return False
            return True

        wait_until(is_done, "the coordinator answers")

    def _await_report(self, reports, number):
        def has_come():
            if len(reports) <= number:
                self._check_connection()
                self._producer.poll(0.1)
            return len(reports) > number

        wait_until(has_come, "a record is acknowledged", pause=lambda _: None)
        if error := reports[number][0]:
            self._losses.append(error)
            self._check_connection()
            raise KafkaException(error)

    def _check_connection(self):
        if lost := [error for error in self._losses if error.code() in LOSSES]:
            raise ConnectionError(lost[0].str())


def _address_of(destination):
    match destination:
        case Topic(dotted):
            return TOPICS, dotted
        case Queue(name):
            return "", name
    kind, name = destination.removeprefix("/").split("/", 1)
    return TOPICS if kind == "topic" else "", name


def _headers_of(message):
    named = {name: getattr(message, field) for field, name in TEXT_HEADERS.items()}
    return list((present(named) | message.headers).items())


def _delivery_of(record):
    headers = {name: _text_if_utf8(value) for name, value in record.headers() or []}
    return Delivery(
        record.value() or b"",
        headers=headers,
        topic=headers.get("x-routing-key"),
        handle=record,
        **{field: headers.get(name) for field, name in TEXT_HEADERS.items()},
    )


def _text_if_utf8(value):
    try:
        return value if value is None else value.decode()
    except UnicodeDecodeError:
        return value


def _responses_in(stream):
    """Each without its correlation id. Another protocol's bytes look like an unfinished one."""
    at = 0
    while at < len(stream) and (end := at + 4 + int.from_bytes(stream[at : at + 4])) <= len(stream):
        yield at, stream[at + 8 : end]
        at = end


def _is_produced(response):
    """No other begins with no tags and one topic, whose name is an outbox's."""
    return response[:2] == b"\0\2" and response[3:].startswith(OUTBOX.encode())
