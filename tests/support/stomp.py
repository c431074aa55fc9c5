"""STOMP clients for the tests: stomp.py for stories, and a plain socket for single bytes."""

import collections
import itertools
import queue
import socket
from typing import NamedTuple

import stomp

from support.broker import LOOPBACK
from support.waiting import PATIENCE_SECONDS

CONNECTIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}


class Frame(NamedTuple):
    verb: str
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class RefusedError(Exception):
    """The broker sent an ERROR frame."""

    def __init__(self, frame):
        super().__init__(frame.text)
        self.frame = frame


def dashed(headers):
    """`reply_to="a"` is `{"reply-to": "a"}`, and None is no header."""
    return {name.replace("_", "-"): value for name, value in headers.items() if value is not None}


class Client:
    """stomp.py. Each call returns once its receipt has come, or raises `RefusedError`."""

    def __init__(self, broker, version="1.2", **headers):
        self.version = version
        self._frames = queue.SimpleQueue()
        self._messages = collections.deque()
        self._numbers = itertools.count(1)
        self._stomp = CONNECTIONS[version]([(LOOPBACK, broker.stomp_port)], auto_decode=False)
        listener = stomp.ConnectionListener()
        listener.on_connected = listener.on_receipt = self._frames.put
        listener.on_message = listener.on_error = self._frames.put
        self._stomp.set_listener("frames", listener)
        self._stomp.connect("guest", "guest", headers=dashed(headers))
        assert self._next_frame().verb == "CONNECTED"

    def send(self, destination, *bodies, headers=None, **more):
        for body in bodies:
            self._call(self._stomp.send, destination, body, headers=_joined(headers, more))

    def subscribe(self, destination, ack="auto", *, id=None, headers=None, **more):
        id = id or f"subscription:{next(self._numbers)}"
        self._call(self._stomp.subscribe, destination, id, ack, headers=_joined(headers, more))
        return id

    def unsubscribe(self, id, *, headers=None, **more):
        self._call(self._stomp.unsubscribe, id=id, headers=_joined(headers, more))

    def ack(self, message, transaction=None):
        self._call(self._stomp.ack, *self._names_of(message), transaction=transaction)

    def nack(self, message, transaction=None, **headers):
        self._call(self._stomp.nack, *self._names_of(message), transaction=transaction, **headers)

    def begin(self, name=None):
        return self._call(self._stomp.begin, name)

    def commit(self, transaction):
        self._call(self._stomp.commit, transaction)

    def abort(self, transaction):
        self._call(self._stomp.abort, transaction)

    def disconnect(self):
        self._call(self._stomp.disconnect)

    def vanish(self):
        self._stomp.transport.disconnect_socket()

    def receive(self):
        return self._messages.popleft() if self._messages else self._next_frame()

    def receive_many(self, count):
        return [self.receive() for _ in range(count)]

    def receive_texts(self, count):
        return [message.text for message in self.receive_many(count)]

    def received_so_far(self, at_least=0):
        """A receipt follows every message that the broker can deliver without reading the disk."""
        awaited = self.receive_texts(at_least)
        self.abort(self.begin())
        return awaited + self.receive_texts(len(self._messages))

    def _names_of(self, message):
        names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}
        return [message.headers[name] for name in names[self.version]]

    def _call(self, method, *arguments, **options):
        receipt = f"receipt-{next(self._numbers)}"
        result = method(*arguments, receipt=receipt, **options)
        try:
            while (frame := self._next_frame()).verb == "MESSAGE":
                self._messages.append(frame)
        except RefusedError as error:
            assert error.frame.headers["receipt-id"] == receipt  # noqa: PT017
            raise
        assert frame.headers == {"receipt-id": receipt}
        return result

    def _next_frame(self):
        theirs = self._frames.get(timeout=PATIENCE_SECONDS)
        frame = Frame(theirs.cmd, theirs.headers, theirs.body)
        if frame.verb == "ERROR":
            raise RefusedError(frame)
        return frame


def _joined(headers, more):
    return (headers or {}) | dashed(more)


class RawStomp:
    """Sends bytes as they are, and reads headers without undoing their escapes."""

    def __init__(self, broker):
        self.socket = socket.create_connection((LOOPBACK, broker.stomp_port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def close(self):
        self.input.close()
        self.socket.close()

    def connect(self, version="1.2", more=""):
        self.write(f"CONNECT\naccept-version:{version}\n{more}\n\0")
        self.connected = self.read("CONNECTED")
        return self

    def write(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def read(self, expected):
        while (verb := self._read_line()) == "":
            pass
        pairs = [line.split(":", 1) for line in iter(self._read_line, "")]
        headers = dict(pairs)
        assert len(headers) == len(pairs), pairs
        frame = Frame(verb, headers, self.input.read(int(headers.get("content-length", 0))))
        assert self.input.read(1) == b"\0"
        assert frame.verb == expected, frame
        return frame

    def expect_error(self, *phrases):
        """An ERROR that says these things, and then the end of the connection."""
        error = self.read("ERROR")
        assert error.headers["message"]
        assert [phrase for phrase in phrases if phrase not in error.text] == [], error
        assert self.input.read() == b""
        return error

    def _read_line(self):
        line = self.input.readline()
        assert line.endswith(b"\n"), "the broker closed the connection"
        return line[:-1].decode()
