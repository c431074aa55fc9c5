"""OpenWire frame by frame, in the loose encoding, for what the Java client would never send."""

import contextlib
import socket
import struct

from support.waiting import PATIENCE_SECONDS

MAGIC = b"ActiveMQ"

WIRE_FORMAT_INFO = 1
BROKER_INFO = 2
CONNECTION_INFO = 3
SESSION_INFO = 4
KEEP_ALIVE_INFO = 10
CONNECTION_ERROR = 16
MESSAGE_DISPATCH = 21
BYTES_MESSAGE = 24
MAP_MESSAGE = 25
RESPONSE = 30
EXCEPTION_RESPONSE = 31
QUEUE = 100
MESSAGE_ID = 110
CONNECTION_ID = 120
SESSION_ID = 121
PRODUCER_ID = 123

NULL = FALSE = b"\0"
TRUE = b"\1"
CONNECTION = "ID:raw"


def frames_in(stream):
    """Yields the offset, the code and the rest of each whole frame, in either encoding."""
    at = 0
    while (end := at + 4 + int.from_bytes(stream[at : at + 4])) <= len(stream):
        yield at, stream[at + 4], stream[at + 5 : end]
        at = end


def frame(code, *fields):
    content = bytes([code]) + b"".join(fields)
    return len(content).to_bytes(4) + content


def command(code, *fields, wants_response=True):
    return frame(code, struct.pack(">i?", 1, wants_response), *fields)


def text(value):
    return TRUE + _name(value)


def blob(data):
    return NULL if data is None else TRUE + len(data).to_bytes(4) + data


def nested(code, *fields):
    return TRUE + bytes([code]) + b"".join(fields)


def primitive_map(entries):
    """Each value is a boolean, a `long`, or the bytes of one that is encoded already."""

    def encode(value):
        if isinstance(value, bytes):
            return value
        return (
            struct.pack(">b?", 1, value)
            if isinstance(value, bool)
            else struct.pack(">bq", 6, value)
        )

    encoded = (_name(name) + encode(value) for name, value in entries.items())
    return len(entries).to_bytes(4) + b"".join(encoded)


def greeting(*, magic=MAGIC, version=12, **options):
    return frame(WIRE_FORMAT_INFO, magic, version.to_bytes(4), blob(primitive_map(options)))


def login(connection=CONNECTION):
    """Of a client that names nobody."""
    return command(CONNECTION_INFO, nested(CONNECTION_ID, text(connection)), bytes(10))


def message(queue, content=b"", *, code=BYTES_MESSAGE, properties=None, compressed=False):
    """A persistent one, in version 12. The runs of zeros are fields that are null, false or 0."""
    producer = nested(PRODUCER_ID, text(CONNECTION), struct.pack(">qq", 1, 1))
    message_id = nested(MESSAGE_ID, NULL, producer, struct.pack(">qq", 1, 0))
    route = producer + nested(QUEUE, text(queue)) + bytes(2)
    headers = message_id + bytes(7) + TRUE + bytes(19)
    contents = blob(content) + blob(properties) + bytes(2) + (TRUE if compressed else FALSE)
    return command(code, route, headers, contents, bytes(34))


class RawOpenWire:
    def __init__(self, broker):
        address = broker.host, broker.openwire_port
        self.socket = socket.create_connection(address, PATIENCE_SECONDS)
        self._input = self.socket.makefile("rb")

    def close(self):
        self._input.close()
        self.socket.close()

    def write(self, data):
        self.socket.sendall(data)

    def read(self):
        """The next frame's code and the rest of it, or None once the broker has hung up."""
        with contextlib.suppress(ConnectionResetError):
            if size := self._input.read(4):
                content = self._input.read(int.from_bytes(size))
                return content[0], content[1:]
        return None

    def greet(self, **options):
        self.write(greeting(**options))
        assert [self.read()[0], self.read()[0]] == [WIRE_FORMAT_INFO, BROKER_INFO]
        return self

    def log_in(self):
        self.write(login(f"{CONNECTION}-{self.socket.getsockname()[1]}"))
        assert [self.read()[0], self.read()[0]] == [BROKER_INFO, RESPONSE]
        return self

    def call(self, data):
        """Sends a command. Returns the text of the exception that answers it, or None."""
        self.write(data)
        code, rest = self.read()
        assert code in (RESPONSE, EXCEPTION_RESPONSE), rest
        return rest.decode(errors="replace") if code == EXCEPTION_RESPONSE else None

    def read_to_end(self):
        return list(iter(self.read, None))


def _name(value):
    return len(value.encode()).to_bytes(2) + value.encode()
