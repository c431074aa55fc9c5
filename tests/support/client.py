"""Short words for what the tests do with pika."""

import contextlib
import uuid
from typing import NamedTuple

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker

from support.waiting import wait_until

PERSISTENT = pika.BasicProperties(delivery_mode=2)


class Message(NamedTuple):
    method: pika.spec.Basic.Deliver | pika.spec.Basic.GetOk
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self):
        return self.method.delivery_tag

    @property
    def text(self):
        return self.body.decode()


def connect(url):
    return pika.BlockingConnection(pika.URLParameters(url))


@contextlib.contextmanager
def confirming_channel(url):
    """A channel whose publishes return once confirmed, on a connection of its own."""
    with connect(url) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def declare_queue(channel, **options):
    return channel.queue_declare(unique("queue"), **({"durable": True} | options)).method.queue


def declare_exchange(channel, kind, **options):
    exchange = unique("exchange")
    channel.exchange_declare(exchange, kind, **options)
    return exchange


def bound_queue(channel, exchange, *keys):
    queue = channel.queue_declare("", exclusive=True).method.queue
    for key in keys:
        channel.queue_bind(queue, exchange, key)
    return queue


def send(channel, queue, *bodies, properties=None):
    for body in bodies:
        channel.basic_publish("", queue, body, properties)


def publish_keys(channel, exchange, *keys):
    """Publishes one message per routing key, with the key as its body."""
    for key in keys:
        channel.basic_publish(exchange, key, key)


def get(channel, queue, *, auto_ack=False):
    message = Message(*channel.basic_get(queue, auto_ack=auto_ack))
    return message if message.method else None


def drain(channel, queue):
    return list(iter(lambda: get(channel, queue, auto_ack=True), None))


def texts(messages):
    return [message.text for message in messages]


def texts_and_redelivered(messages):
    return [(message.text, message.method.redelivered) for message in messages]


def waiting_count(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def queue_exists(connection, queue):
    return _exists(connection, lambda channel: channel.queue_declare(queue, passive=True))


def exchange_exists(connection, exchange):
    return _exists(connection, lambda channel: channel.exchange_declare(exchange, passive=True))


def _exists(connection, declare_passively):
    channel = connection.channel()
    try:
        declare_passively(channel)
    except ChannelClosedByBroker as error:
        if error.reply_code == 404:
            return False
        # 405: it is somebody's exclusive queue.
        if error.reply_code == 405:
            return True
        raise
    channel.close()
    return True


@contextlib.contextmanager
def channel_error(code, *phrases):
    with pytest.raises(ChannelClosedByBroker) as caught:
        yield
    assert caught.value.reply_code == code, caught.value
    for phrase in phrases:
        assert phrase in caught.value.reply_text


class Consumer:
    """A consumer whose messages can be awaited."""

    def __init__(self, channel, queue, **options):
        self.channel = channel
        self.queue = queue
        self._arrived = []
        self.tag = channel.basic_consume(queue, self._on_message, **options)

    def take(self, count):
        wait_until(
            lambda: len(self._arrived) >= count,
            f"{count} messages arrive",
            pause=self.channel.connection.process_data_events,
        )
        taken, self._arrived = self._arrived[:count], self._arrived[count:]
        return taken

    def next(self):
        return self.take(1)[0]

    def is_starved(self, *, waiting):
        """Whether nothing more has arrived, though this many messages wait in the queue."""
        still_waiting = waiting_count(self.channel, self.queue)
        self.channel.connection.process_data_events()
        return still_waiting == waiting and not self._arrived

    def _on_message(self, _channel, method, properties, body):
        self._arrived.append(Message(method, properties, body))
