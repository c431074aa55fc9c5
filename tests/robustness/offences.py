"""Each listener, how to log in to it, and the bad input that it has to refuse."""

import base64
import hashlib
import struct
from typing import NamedTuple

from kafka.record.util import calc_crc32c
from pika.spec import Basic, Channel, Connection

from support import KIB, amqp10_wire, kafka_wire, openwire, wire
from support.broker import LOOPBACK
from support.mqtt.wire import V5, Writer, varint
from support.xmpp import SASL, STREAMS

# The most that fits a signed 32-bit length, and twice the cap.
HUGE = 2**31 - 1
GARBAGE = hashlib.shake_128(b"garbage").digest(4 * KIB)


class Step(NamedTuple):
    """What a good client sends, and a part of the answer that shows that it has got on."""

    sent: bytes
    awaited: bytes


class Offence(NamedTuple):
    sent: bytes
    # What the refusal or the log must say, so that it is not for another reason.
    reason: str = ""
    # It follows again and again, for as long as the broker reads.
    endless: bytes = b""


class Protocol(NamedTuple):
    login: list
    before_login: dict
    after_login: dict


def method(channel, it):
    return wire.method_frame(channel, it)


def performative(kind, **fields):
    return amqp10_wire.frame(amqp10_wire.encode(amqp10_wire.composite(kind, **fields)))


def xmpp_stream(namespace):
    attributes = f"xmlns='{namespace}' xmlns:stream='{STREAMS}' to='localhost' version='1.0'"
    return f"<stream:stream {attributes} from='guest@localhost'>".encode()


def xmpp(opening):
    plain = base64.b64encode(b"\0guest\0guest").decode()
    return Protocol(
        [
            Step(opening, b"PLAIN"),
            Step(f"<auth xmlns='{SASL}' mechanism='PLAIN'>{plain}</auth>".encode(), b"<success"),
            Step(opening, b"xmpp-bind"),
        ],
        xml_offences(opening, "max_login_frame_bytes"),
        xml_offences(b"", "xmpp_max_stanza_bytes"),
    )


def xml_offences(opening, limit):
    message = opening + b"<message xmlns='jabber:client'>"
    return {
        "garbage": Offence(opening + GARBAGE, "not-well-formed"),
        "endless text": Offence(message + b"<body>", limit, b"a"),
        "endless nesting": Offence(message, "max_nesting_depth", b"<a>"),
        "endless attribute": Offence(message + b"<a b='", "policy-violation", b"a"),
    }


def http_head(request, *headers):
    return "\r\n".join([f"{request} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def websocket_header(size_bytes, first=0x82):
    """Its mask is zeros, which leaves the payload as it is."""
    if size_bytes < 126:
        return struct.pack(">BBI", first, 0x80 | size_bytes, 0)
    if size_bytes < 2**16:
        return struct.pack(">BBHI", first, 0x80 | 126, size_bytes, 0)
    return struct.pack(">BBQI", first, 0x80 | 127, size_bytes, 0)


def upgrade(path):
    key = f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}"
    headers = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", key]
    head = http_head(f"GET /{path}", *headers, f"Sec-WebSocket-Protocol: {SUBPROTOCOLS[path]}")
    return Step(head, b"101 Switching")


def peer_hello(*, tls):
    return b"WAYBPEER" + struct.pack("<HH?", 1, 1, tls) + bytes(32)


def peer_header(size_bytes):
    length = struct.pack("<I", size_bytes)
    return length + struct.pack("<II", calc_crc32c(length), 0)


SUBPROTOCOLS = {"amqp": "amqp", "mqtt": "mqtt", "stomp": "v12.stomp", "xmpp": "xmpp"}
AS_GUEST = f"Authorization: Basic {base64.b64encode(b'guest:guest').decode()}"
PUT_QUEUE = "PUT /api/queues/%2F/q"
JSON = "Content-Type: application/json"
PROXY_LINE = f"PROXY TCP4 {LOOPBACK} {LOOPBACK} 1 2\r\n".encode()
PROXY_V2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11"

AMQP_0_9_1 = Protocol(
    [
        Step(wire.PROTOCOL_HEADER, wire.CONNECTION_START),
        Step(method(0, Connection.StartOk({}, "PLAIN", "\0guest\0guest")), b"\0\x0a\0\x1e"),
        Step(
            method(0, Connection.TuneOk(1, wire.FRAME_MAX_BYTES, 0)) + method(0, Connection.Open()),
            b"\0\x0a\0\x29",
        ),
        Step(method(1, Channel.Open()), b"\0\x14\0\x0b"),
    ],
    {
        "garbage": Offence(GARBAGE, "AMQP"),
        "garbage frame": Offence(wire.PROTOCOL_HEADER + GARBAGE),
        "huge frame": Offence(
            wire.PROTOCOL_HEADER + wire.FRAME_PREFIX.pack(wire.METHOD, 0, HUGE),
            "max_login_frame_bytes",
        ),
    },
    {
        "garbage": Offence(GARBAGE, "FRAME_ERROR"),
        "huge frame": Offence(wire.FRAME_PREFIX.pack(wire.BODY, 1, HUGE), "FRAME_ERROR"),
        # This closes only the channel, so the client then leaves.
        "huge message": Offence(
            method(1, Basic.Publish())
            + wire.header_frame(1, 2**62)
            + method(0, Connection.Close(200, "", 0, 0)),
            "max_message_bytes",
        ),
    },
)
AMQP_1_0 = Protocol(
    [Step(amqp10_wire.AMQP_HEADER + performative("open", container="good"), b"\0\x53\x10")],
    {
        "garbage": Offence(amqp10_wire.SASL_HEADER + GARBAGE),
        "huge frame": Offence(
            amqp10_wire.SASL_HEADER + struct.pack(">IBBH", HUGE, 2, 1, 0), "max_login_frame_bytes"
        ),
    },
    {
        "garbage": Offence(amqp10_wire.frame(GARBAGE), "amqp:decode-error"),
        "huge frame": Offence(struct.pack(">IBBH", HUGE, 2, 0, 0), "framing-error"),
        "huge list": Offence(
            amqp10_wire.frame(b"\0\x53\x11\xd0" + struct.pack(">II", HUGE, HUGE)),
            "amqp:decode-error",
        ),
    },
)
MQTT = Protocol(
    [Step(Writer(V5).connect(), b"\x20")],
    {
        "garbage": Offence(GARBAGE),
        "huge packet": Offence(
            b"\x10" + varint(2**28 - 1) + b"\0\4MQTT\5\2\0\0", "max_login_frame_bytes"
        ),
        "endless length": Offence(b"\x10", "", b"\xff"),
    },
    {
        "garbage": Offence(b"\x82" + varint(len(GARBAGE)) + GARBAGE),
        "huge packet": Offence(b"\x82" + varint(2**28 - 1), "max_header_bytes"),
        "huge message": Offence(b"\x30" + varint(2**28 - 1), "max_message_bytes"),
    },
)
STOMP = Protocol(
    [Step(b"CONNECT\naccept-version:1.2\nhost:/\n\n\0", b"CONNECTED")],
    {
        "garbage": Offence(GARBAGE, "ERROR"),
        "huge body": Offence(b"SEND\ncontent-length:%d\n\n" % HUGE, "ERROR"),
        "endless body": Offence(b"CONNECT\n\n", "max_login_frame_bytes", b"a"),
        "endless header": Offence(b"CONNECT\nlogin:", "max_login_frame_bytes", b"a"),
    },
    {
        "garbage": Offence(GARBAGE, "ERROR"),
        "huge body": Offence(
            b"SEND\ndestination:/queue/q\ncontent-length:%d\n\n" % HUGE, "max_message_bytes"
        ),
        "endless headers": Offence(b"SEND\n", "max_header_bytes", b"a:b\n"),
    },
)
OPENWIRE = Protocol(
    [
        Step(openwire.greeting(), openwire.MAGIC),
        Step(openwire.login(), bytes([0, 0, 0, 10, openwire.RESPONSE])),
    ],
    {
        "garbage": Offence(GARBAGE),
        "huge frame": Offence(
            openwire.greeting() + HUGE.to_bytes(4) + bytes([openwire.CONNECTION_INFO]),
            "max_login_frame_bytes",
        ),
    },
    {
        "garbage": Offence(openwire.frame(openwire.BYTES_MESSAGE, GARBAGE)),
        "huge message": Offence(
            HUGE.to_bytes(4) + bytes([openwire.BYTES_MESSAGE]), "max_message_bytes"
        ),
    },
)
KAFKA = Protocol(
    [
        Step(kafka_wire.framed(kafka_wire.encode("SaslHandshake", mechanism="PLAIN")), b"PLAIN"),
        Step(
            kafka_wire.framed(kafka_wire.encode("SaslAuthenticate", auth_bytes=b"\0guest\0guest")),
            b"\0",
        ),
        Step(kafka_wire.framed(kafka_wire.encode("Metadata", topics=[])), LOOPBACK.encode()),
    ],
    {
        "garbage": Offence(kafka_wire.framed(GARBAGE)),
        "huge request": Offence(
            HUGE.to_bytes(4) + kafka_wire.encode("ApiVersions"), "max_login_frame_bytes"
        ),
    },
    {
        "garbage": Offence(kafka_wire.framed(GARBAGE)),
        "huge request": Offence(
            HUGE.to_bytes(4) + struct.pack(">hhih", 0, 7, 1, 0), "max_message_bytes"
        ),
        "huge array": Offence(kafka_wire.framed(struct.pack(">hhihi", 3, 1, 1, 0, HUGE))),
    },
)
REDIS = Protocol(
    [Step(b"AUTH guest guest\r\n", b"+OK")],
    {
        # Any line is a command, so only a marker can make bytes malformed.
        "garbage": Offence(b"*" + GARBAGE, "Protocol error"),
        "huge string": Offence(b"*2\r\n$4\r\nAUTH\r\n$%d\r\n" % HUGE, "-ERR"),
        "endless line": Offence(b"", "-ERR", b"a"),
    },
    {
        "garbage": Offence(b"*" + GARBAGE, "Protocol error"),
        "huge array": Offence(b"*%d\r\n" % HUGE, "-ERR"),
        "huge message": Offence(
            b"*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$%d\r\n" % HUGE, "max_message_bytes"
        ),
        "endless line": Offence(b"", "-ERR", b"a"),
    },
)
XMPP = xmpp(xmpp_stream("jabber:client"))
FRAMED_XMPP = xmpp(
    b"<open xmlns='urn:ietf:params:xml:ns:xmpp-framing' to='localhost' version='1.0'/>"
)
_SERVER_STREAM = xmpp_stream("jabber:server").replace(b"guest@localhost", b"shop.test")
XMPP_SERVER = Protocol(
    [Step(_SERVER_STREAM, b"features>")], xml_offences(_SERVER_STREAM, "max_login_frame_bytes"), {}
)
HTTP = Protocol(
    [Step(http_head("GET /api/whoami", AS_GUEST), b'"guest"')],
    {
        "garbage": Offence(GARBAGE, "400 Bad Request"),
        "endless header": Offence(b"GET / HTTP/1.1\r\nA: ", "431 Request Header", b"a"),
        "huge body": Offence(http_head(PUT_QUEUE, f"Content-Length: {HUGE}"), "401 Unauthorized"),
        "huge login": Offence(
            http_head("POST /api/session", JSON, f"Content-Length: {HUGE}"), "413 Payload"
        ),
    },
    {
        "garbage": Offence(
            http_head(PUT_QUEUE, AS_GUEST, JSON, "Transfer-Encoding: chunked") + GARBAGE,
            "400 Bad Request",
        ),
        "huge body": Offence(
            http_head(PUT_QUEUE, AS_GUEST, JSON, f"Content-Length: {HUGE}"), "413 Payload"
        ),
        "endless body": Offence(
            http_head(PUT_QUEUE, AS_GUEST, JSON, "Transfer-Encoding: chunked"),
            "413 Payload",
            b"400\r\n" + b" " * KIB + b"\r\n",
        ),
    },
)
# WebSocket's own frames. Its login is the upgrade.
WEBSOCKET = Protocol(
    [upgrade("stomp")],
    {},
    {
        "garbage": Offence(GARBAGE),
        "huge ping": Offence(websocket_header(HUGE, 0x89)),
        "huge frame": Offence(websocket_header(2**62) + b"CONNECT\nlogin:", "", b"a"),
        "endless message": Offence(
            websocket_header(14, 0x02) + b"CONNECT\nlogin:",
            "max_login_frame_bytes",
            websocket_header(100, 0x00) + b"a" * 100,
        ),
    },
)
TLS_OFFENCES = {
    "garbage": Offence(GARBAGE),
    "huge record": Offence(b"\x16\x03\x01\xff\xff"),
    "huge hello": Offence(b"\x16\x03\x01\0\x04\x01\xff\xff\xff"),
}
PROXY = Protocol(
    [Step(PROXY_LINE + wire.PROTOCOL_HEADER, wire.CONNECTION_START)],
    {
        "garbage": Offence(GARBAGE, "PROXY"),
        "huge header": Offence(PROXY_V2 + b"\xff\xff", "PROXY header is above", b"\0"),
        "endless line": Offence(b"PROXY UNKNOWN ", "PROXY", b"a"),
    },
    {},
)
# A peer has deadlines that no setting lengthens, so each offence must be named in the log.
PEER = Protocol(
    [],
    {
        "garbage": Offence(GARBAGE, "not the cluster port"),
        "endless proof": Offence(peer_hello(tls=False), "secret", b"a"),
    },
    {
        "garbage": Offence(GARBAGE, "damaged"),
        "huge frame": Offence(peer_header(2**32 - 1), str(2**32 - 1)),
    },
)
TLS_PEER = Protocol(
    [],
    {name: Offence(peer_hello(tls=True) + it.sent, "TLS") for name, it in TLS_OFFENCES.items()},
    {},
)


class Listener(NamedTuple):
    port: str
    protocol: Protocol
    tls: bool = False
    websocket_path: str | None = None
    broker: str = "usual"


_ON_TWO_PORTS = {
    "amqp 0-9-1": Listener("amqp", AMQP_0_9_1),
    "amqp 1.0": Listener("amqp", AMQP_1_0),
    "mqtt": Listener("mqtt", MQTT),
    "stomp": Listener("stomp", STOMP),
    "openwire": Listener("openwire", OPENWIRE),
    "kafka": Listener("kafka", KAFKA),
    "redis": Listener("redis", REDIS),
    "xmpp": Listener("xmpp", XMPP),
    "http": Listener("http", HTTP),
    "websocket": Listener("http", WEBSOCKET),
}
LISTENERS = {
    **_ON_TWO_PORTS,
    **{f"{name} over tls": it._replace(tls=True) for name, it in _ON_TWO_PORTS.items()},
    "amqp 1.0 over websocket": Listener("http", AMQP_1_0, websocket_path="amqp"),
    "mqtt over websocket": Listener("http", MQTT, websocket_path="mqtt"),
    "stomp over websocket": Listener("http", STOMP, websocket_path="stomp"),
    "xmpp over websocket": Listener("http", FRAMED_XMPP, websocket_path="xmpp"),
    "xmpp servers": Listener("xmpp_server", XMPP_SERVER),
    "proxy header": Listener("amqp", PROXY, broker="proxied"),
    "peers": Listener("peer", PEER, broker="member"),
    "peers over tls": Listener("peer", TLS_PEER, broker="member with tls"),
}
