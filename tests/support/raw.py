"""A client that sends and reads single frames.

It shows what pika hides (class and method ids, the order of frames, pipelined confirms), and is
quick enough to move a million messages.
"""

import socket
from typing import NamedTuple

import pika
from pika.spec import Basic, Channel, Confirm, Connection, Queue

from support import wire
from support.waiting import PATIENCE_SECONDS

CAPABILITIES = {
    "authentication_failure_close": True,
    "basic.nack": True,
    "connection.blocked": True,
    "consumer_cancel_notify": True,
    "publisher_confirms": True,
}


class Content(NamedTuple):
    properties: bytes
    body: bytes


class RawClient:
    """Reading from a socket that the broker has closed raises `ConnectionError`."""

    def __init__(self, url, *, channel=1):
        self._parameters = pika.URLParameters(url)
        self.channel = channel
        address = (self._parameters.host, self._parameters.port)
        self.socket = socket.create_connection(address, timeout=PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()

    def hang_up(self):
        self._reader.close()
        self.socket.close()

    def greet(self):
        self.write(wire.PROTOCOL_HEADER)
        return self.expect(Connection.Start)

    def authenticate(self, *, capabilities=CAPABILITIES):
        """Sends the URL's credentials, and leaves the answer unread."""
        self.greet()
        credentials = self._parameters.credentials
        response = f"\0{credentials.username}\0{credentials.password}"
        self.send(Connection.StartOk({"capabilities": capabilities}, "PLAIN", response), channel=0)

    def request_open(self, *, heartbeat=0, frame_max=wire.FRAME_MAX_BYTES, **options):
        """Goes as far as `connection.open`, and leaves the answer unread."""
        self.authenticate(**options)
        tune = self.expect(Connection.Tune)
        self.send(Connection.TuneOk(tune.channel_max, frame_max, heartbeat), channel=0)
        self.send(Connection.Open(self._parameters.virtual_host), channel=0)

    def log_in(self, **options):
        """Opens the connection and this client's channel."""
        self.request_open(**options)
        self.expect(Connection.OpenOk)
        self.call(Channel.Open(), Channel.OpenOk)
        return self

    def write(self, data):
        self.socket.sendall(data)

    def send(self, method, *, channel=None):
        self.write(wire.method_frame(self.channel if channel is None else channel, method))

    def call(self, method, reply_type, *, channel=None):
        self.send(method, channel=channel)
        return self.expect(reply_type)

    def declare(self, queue):
        return self.call(Queue.Declare(queue=queue, durable=True), Queue.DeclareOk)

    def select_confirms(self):
        self.call(Confirm.Select(), Confirm.SelectOk)

    def consume(self, queue, *, prefetch=0, auto_ack=False):
        self.call(Basic.Qos(prefetch_count=prefetch), Basic.QosOk)
        self.call(Basic.Consume(queue=queue, no_ack=auto_ack), Basic.ConsumeOk)

    def publish(self, key, *bodies, exchange="", properties=wire.NO_PROPERTIES, mandatory=False):
        method = Basic.Publish(exchange=exchange, routing_key=key, mandatory=mandatory)
        self.write(
            b"".join(wire.message_frames(self.channel, method, body, properties) for body in bodies)
        )

    def read_frame(self):
        kind, channel, size = wire.FRAME_PREFIX.unpack(self._read(wire.FRAME_PREFIX.size))
        rest = self._read(size + 1)
        assert rest[-1:] == wire.FRAME_END
        return kind, channel, rest[:-1]

    def read_method(self):
        kind, _, payload = self.read_frame()
        while kind == wire.HEARTBEAT:
            kind, _, payload = self.read_frame()
        assert kind == wire.METHOD, f"expected a method, got a frame of type {kind}"
        return wire.decode_method(payload)

    def expect(self, method_type):
        method = self.read_method()
        assert isinstance(method, method_type), f"expected {method_type}, got {method}"
        return method

    def read_content(self):
        kind, _, header = self.read_frame()
        assert kind == wire.HEADER
        missing_bytes = int.from_bytes(header[4:12])
        pieces = []
        while missing_bytes > 0:
            kind, _, piece = self.read_frame()
            assert kind == wire.BODY
            pieces.append(piece)
            missing_bytes -= len(piece)
        return Content(header[12:], b"".join(pieces))

    def read_delivery(self):
        return self.expect(Basic.Deliver), self.read_content().body

    def read_until_closed(self):
        """Returns what the broker sent before it closed the socket."""
        received = bytearray()
        try:
            while data := self._reader.read1():
                received += data
        except ConnectionResetError:
            pass
        return bytes(received)

    def _read(self, count):
        data = self._reader.read(count)
        if len(data) < count:
            raise ConnectionError("the broker closed the socket")
        return data


class Confirms:
    """The delivery tags that a publisher has had confirmed, each exactly once."""

    def __init__(self):
        self.tags = set()
        self._all_up_to = 0

    def record(self, ack):
        """Returns the tags that this `basic.ack` is the first to cover."""
        assert ack.delivery_tag not in self.tags, f"{ack} repeats a confirm"
        new = {ack.delivery_tag}
        if ack.multiple:
            new = set(range(self._all_up_to + 1, ack.delivery_tag + 1)) - self.tags
            self._all_up_to = ack.delivery_tag
        self.tags |= new
        return new

    def await_count(self, client, count):
        while len(self.tags) < count:
            self.record(client.expect(Basic.Ack))
