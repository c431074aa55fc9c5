"""AMQP 1.0 frame by frame, for what no client library sends. The values are Proton's work."""

import itertools
import socket
import struct

from proton import Data, Described, symbol, uint, ulong

from support.waiting import PATIENCE_SECONDS

AMQP_HEADER, SASL_HEADER = b"AMQP\0\1\0\0", b"AMQP\3\1\0\0"
SENDER, RECEIVER = False, True

# Each composite's descriptor and fields. A field whose name ends in # is a uint.
COMPOSITES = {
    "open": (
        0x10,
        "container hostname max_frame# channel_max idle# out in offered desired properties",
    ),
    "begin": (0x11, "remote_channel next_outgoing# incoming_window# outgoing_window# handle_max#"),
    "attach": (
        0x12,
        "name handle# role snd_mode rcv_mode source target unsettled incomplete count# "
        "max_size offered desired properties",
    ),
    "flow": (
        0x13,
        "next_incoming# incoming_window# next_outgoing# outgoing_window# handle# count# "
        "credit# available# drain echo properties",
    ),
    "transfer": (0x14, "handle# id# tag format# settled more rcv_mode state resume aborted"),
    "disposition": (0x15, "role first# last# settled state"),
    "detach": (0x16, "handle# closed error"),
    "end": (0x17, "error"),
    "close": (0x18, "error"),
    "error": (0x1D, "condition description info"),
    "received": (0x23, "section# offset"),
    "accepted": (0x24, ""),
    "rejected": (0x25, "error"),
    "released": (0x26, ""),
    "modified": (0x27, "failed not_here annotations"),
    "source": (0x28, "address durable# expiry timeout#"),
    "target": (0x29, "address durable# expiry timeout#"),
    "mechanisms": (0x40, "names"),
    "init": (0x41, "mechanism response"),
    "challenge": (0x42, "challenge"),
    "response": (0x43, "response"),
    "outcome": (0x44, "code"),
}
KINDS = {descriptor: kind for kind, (descriptor, _) in COMPOSITES.items()}


def composite(kind, **fields):
    descriptor, names = COMPOSITES[kind]
    values = [(name, fields.pop(name.rstrip("#"), None)) for name in names.split()]
    assert not fields
    typed = [uint(it) if name.endswith("#") and it is not None else it for name, it in values]
    return Described(ulong(descriptor), typed)


def lasting(kind, address, seconds=None):
    """A terminus that keeps its unsettled deliveries."""
    expiry = symbol("link-detach" if seconds else "never")
    return composite(kind, address=address, durable=2, expiry=expiry, timeout=seconds)


def encode(value):
    data = Data()
    data.put_object(value)
    return bytes(data.encode())


def frame(body, *, kind=0, channel=0):
    return struct.pack(">IBBH", 8 + len(body), 2, kind, channel) + body


class _Decoder(Data):
    """Proton's own gives a binary as a view, which cannot be a map's key."""

    def get_object(self):
        return bytes(self.get_binary()) if self.type() == Data.BINARY else super().get_object()


class Composite:
    """One that was read. Its fields are attributes."""

    def __init__(self, described):
        self.kind = KINDS[described.descriptor]
        names = COMPOSITES[self.kind][1].replace("#", "").split()
        vars(self).update(
            zip(
                names,
                map(_read, itertools.chain(described.value, itertools.repeat(None))),
                strict=False,
            )
        )

    def __repr__(self):
        return repr(vars(self))


def _read(value):
    if isinstance(value, dict):
        return {_read(key): _read(each) for key, each in value.items()}
    return Composite(value) if isinstance(value, Described) and value.descriptor in KINDS else value


class Wire:
    """Once the broker has closed the socket, a read raises `ConnectionError`."""

    def __init__(self, broker):
        self.socket = socket.create_connection((broker.host, broker.amqp_port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self.socket.makefile("rb")
        self._ids = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def greet(self, header=AMQP_HEADER):
        self.socket.sendall(header)
        return self._input.read(8)

    def open(self, container="wire", *, window=2**20, **fields):
        assert self.greet() == AMQP_HEADER
        self.send("open", container=container, **fields)
        self.opened = self.expect("open")
        self.send("begin", next_outgoing=0, incoming_window=window, outgoing_window=window)
        self.expect("begin")
        return self

    def send(self, kind, payload=b"", *, channel=0, **fields):
        is_sasl = COMPOSITES[kind][0] >= 0x40
        self.socket.sendall(
            frame(encode(composite(kind, **fields)) + payload, kind=is_sasl, channel=channel)
        )

    def attach(self, role, terminus, *, name="link", handle=0, **fields):
        """Returns the answer. A sender then has credit, unless it is refused."""
        side = "source" if role == RECEIVER else "target"
        terminus = composite(side, address=terminus) if isinstance(terminus, str) else terminus
        self.send(
            "attach", name=name, handle=handle, role=role, count=0, **{side: terminus}, **fields
        )
        answer = self.expect("attach")
        if role == SENDER and answer.target:
            self.credit = self.expect("flow").credit
        return answer

    def flow(self, *, next_incoming=0, incoming_window=2**20, **fields):
        window = {"next_incoming": next_incoming, "incoming_window": incoming_window}
        self.send("flow", next_outgoing=0, outgoing_window=2**20, **window, **fields)

    def transfer(self, payload, *, handle=0, tag=b"tag", **fields):
        """Begins a delivery, and returns its id."""
        number = next(self._ids)
        self.send("transfer", payload, handle=handle, id=number, tag=tag, **fields)
        return number

    def read(self):
        """The next performative with its `payload`, or None for an empty frame."""
        header = self._input.read(8)
        size = int.from_bytes(header[:4]) - 8
        body = self._input.read(max(size, 0))
        if len(header) < 8 or len(body) < size:
            raise ConnectionError("the broker has closed the socket")
        if not body:
            return None
        data = _Decoder()
        taken = data.decode(body)
        data.rewind()
        data.next()
        performative = Composite(data.get_object())
        performative.payload, performative.size = body[taken:], size + 8
        return performative

    def expect(self, kind):
        """Skips flows, unless it is one that is wanted."""
        while (got := self.read()) is None or (got.kind == "flow" and kind != "flow"):
            pass
        assert got.kind == kind, got
        return got

    def expect_error(self, kind):
        error = self.expect(kind).error
        return error.condition, error.description
