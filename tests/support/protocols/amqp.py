"""AMQP 0-9-1, by pika."""

import contextlib

import pika
from pika.exceptions import AMQPConnectionError, AMQPError
from pika.spec import Basic

from support import wire
from support.client import connect
from support.protocols.base import Below, Client, Delivery, Queue, Topic, optional

TOPICS = "amq.topic"
DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"
SAME_NAMES = [
    "content_type",
    "content_encoding",
    "correlation_id",
    "message_id",
    "type",
    "app_id",
    "user_id",
    "priority",
    "reply_to",
]


class Amqp(Client):
    separator = "."
    confirmations = ("basic.ack",)
    private_replies = ("exclusive-queue", "direct-reply-to")
    has_typed_headers = True

    def __init__(self, broker):
        super().__init__()
        self._connection = connect(broker.url)
        self.channel = self._connection.channel()
        self.channel.confirm_delivery()
        self.channel.basic_qos(prefetch_count=100)

    def publish(self, destination, messages, confirmation=None):
        match destination:
            case Topic(dotted):
                exchange, key = TOPICS, dotted
            case Queue(name) | str(name):
                exchange, key = "", name
        for message in messages:
            with _connected():
                self.channel.basic_publish(exchange, key, message.body, _properties_of(message))
            yield message

    def subscribe(self, source, *, acknowledging=False):
        if isinstance(source, Queue):
            queue = source.name
        else:
            queue = self._exclusive_queue()
            wildcard = ".#" if isinstance(source, Below) else ""
            self.channel.queue_bind(queue, TOPICS, source.dotted + wildcard)
        self.channel.basic_consume(queue, self._on_message, auto_ack=not acknowledging)

    def acknowledge(self, delivery):
        with _connected():
            self.channel.basic_ack(delivery.handle)

    def reply_address(self, destination):
        if isinstance(destination, Queue):
            return destination.name
        return f"{TOPICS}/{destination.dotted}"

    def open_private_replies(self, way):
        queue = DIRECT_REPLY_TO if way == "direct-reply-to" else self._exclusive_queue()
        self.subscribe(Queue(queue))
        return queue

    def close(self):
        with contextlib.suppress(AMQPError):
            self._connection.close()

    @staticmethod
    def confirms_in(stream):
        for offset, kind, _, payload in wire.frames_from_broker(stream):
            if kind == wire.METHOD and isinstance(ack := wire.decode_method(payload), Basic.Ack):
                yield offset, ack.delivery_tag

    def _poll(self, seconds):
        with _connected():
            self._connection.process_data_events(seconds)

    def _exclusive_queue(self):
        return self.channel.queue_declare("", exclusive=True).method.queue

    def _on_message(self, _channel, method, properties, body):
        delivery = Delivery(
            body,
            persistent=properties.delivery_mode == 2,
            headers=properties.headers or {},
            timestamp_seconds=properties.timestamp,
            expiry_seconds=optional(lambda millis: int(millis) / 1000, properties.expiration),
            topic=method.routing_key if method.exchange == TOPICS else None,
            redelivered=method.redelivered,
            handle=method.delivery_tag,
            **{name: getattr(properties, name) for name in SAME_NAMES},
        )
        self._arrived.append(delivery)


def _properties_of(message):
    return pika.BasicProperties(
        delivery_mode=2 if message.persistent else 1,
        headers=message.headers or None,
        timestamp=message.timestamp_seconds,
        expiration=optional(lambda seconds: str(seconds * 1000), message.expiry_seconds),
        **{name: getattr(message, name) for name in SAME_NAMES},
    )


@contextlib.contextmanager
def _connected():
    try:
        yield
    except AMQPConnectionError as error:
        raise ConnectionError(error) from error
