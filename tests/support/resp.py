"""Redis clients for the tests: redis-py without its retries, and a bare socket."""

import socket

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.broker import LOOPBACK
from support.waiting import PATIENCE_SECONDS


def connect(broker, **options):
    """It never reconnects by itself, which would hide a connection that the broker closed."""
    defaults = {
        "decode_responses": True,
        "socket_timeout": PATIENCE_SECONDS,
        "retry": Retry(NoBackoff(), 0),
    }
    return redis.Redis(LOOPBACK, broker.redis_port, **(defaults | options))


def listen(client, **subscriptions):
    """For example `listen(client, psubscribe=["a*"])`. Returns once all are confirmed."""
    subscriber = client.pubsub()
    for verb, names in subscriptions.items():
        getattr(subscriber, verb)(*names)
        assert [kind for kind, _, _ in hear(subscriber, len(names))] == [verb] * len(names)
    return subscriber


def hear(subscriber, count):
    """The kind, the channel and the data of what comes next."""
    messages = [subscriber.get_message(timeout=PATIENCE_SECONDS) for _ in range(count)]
    return [(message["type"], message["channel"], message["data"]) for message in messages]


def array(*items, marker="*"):
    """Encodes a command, or a reply of strings, numbers and nulls."""

    def encode(item):
        if item is None:
            return b"$-1\r\n" if marker == "*" else b"_\r\n"
        if isinstance(item, int):
            return b":%d\r\n" % item
        data = item.encode() if isinstance(item, str) else item
        return b"$%d\r\n%b\r\n" % (len(data), data)

    return f"{marker}{len(items)}\r\n".encode() + b"".join(map(encode, items))


def push(*items):
    return array(*items, marker=">")


class RawRedis:
    def __init__(self, port):
        self.socket = socket.create_connection((LOOPBACK, port), PATIENCE_SECONDS)
        self.input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def send(self, data):
        """Text is an inline command, and bytes go as they are."""
        self.socket.sendall(f"{data}\r\n".encode() if isinstance(data, str) else data)
        return self

    def expect(self, data):
        assert self.input.read(len(data)) == data

    def line(self):
        return self.input.readline().decode().removesuffix("\r\n")

    def until_closed(self):
        return self.input.read()

    def use_resp3(self):
        self.send("HELLO 3")
        while self.line() != "modules":
            pass
        self.expect(b"*0\r\n")
