"""Every listener refuses malformed and oversized input in time, under a cap on memory."""

import base64
import contextlib
import functools
import hashlib
import hmac
import select
import socket
import ssl
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from kafka.record.util import calc_crc32c
from pika.spec import Basic, Channel, Connection

from support import GIB, KIB, MIB, amqp10_wire, kafka, openwire, wire
from support.broker import LOOPBACK, PEER_PORT, Broker, run_waybill
from support.client import confirming_channel, declare_queue, get
from support.cluster import SECRET, Cluster
from support.features import store
from support.federation import tls_settings
from support.mqtt.wire import V5, Writer, varint
from support.waiting import PATIENCE_SECONDS, wait_until
from support.xmpp import SASL, STREAMS
from transports.certificates import make_authority

pytestmark = [
    pytest.mark.waybill_only,
    pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit"),
]

CAP_BYTES = GIB
# The most that fits a signed 32-bit length, and twice the cap.
HUGE = 2**31 - 1
GARBAGE = hashlib.shake_128(b"garbage").digest(4 * KIB)


def capped_at(size_bytes):
    """RLIMIT_DATA counts all that is allocated, touched or not.

    RLIMIT_AS would also count the address space that the C library sets aside for each thread.
    """
    return ["prlimit", f"--data={size_bytes}", "--core=0"]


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
        Step(kafka.framed(kafka.encode("SaslHandshake", mechanism="PLAIN")), b"PLAIN"),
        Step(kafka.framed(kafka.encode("SaslAuthenticate", auth_bytes=b"\0guest\0guest")), b"\0"),
        Step(kafka.framed(kafka.encode("Metadata", topics=[])), LOOPBACK.encode()),
    ],
    {
        "garbage": Offence(kafka.framed(GARBAGE)),
        "huge request": Offence(
            HUGE.to_bytes(4) + kafka.encode("ApiVersions"), "max_login_frame_bytes"
        ),
    },
    {
        "garbage": Offence(kafka.framed(GARBAGE)),
        "huge request": Offence(
            HUGE.to_bytes(4) + struct.pack(">hhih", 0, 7, 1, 0), "max_message_bytes"
        ),
        "huge array": Offence(kafka.framed(struct.pack(">hhihi", 3, 1, 1, 0, HUGE))),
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


class Line:
    """A connection to a listener. With `bare`, it makes no TLS handshake."""

    def __init__(self, broker, listener, authority, *, bare=False):
        self.listener, self.heard = listener, b""
        self.socket = socket.create_connection((LOOPBACK, port_of(broker, listener)))
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if listener.tls and not bare:
            context = ssl.create_default_context(cafile=authority.cert)
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        if listener.websocket_path:
            self._take(*upgrade(listener.websocket_path))

    def close(self):
        self.socket.close()

    def log_in(self):
        if self.listener.port == "peer":
            self._prove_secret()
        for sent, awaited in self.listener.protocol.login:
            self._take(self._framed(sent), awaited)

    def offend(self, offence, seconds):
        """Returns once the broker has hung up. Until then, the client keeps its own side open."""
        deadline = time.monotonic() + seconds
        unsent = memoryview(self._framed(offence.sent))
        more = offence.endless and self._framed(
            offence.endless * (64 * KIB // len(offence.endless))
        )
        self.socket.setblocking(False)
        while self._is_open():
            left = deadline - time.monotonic()
            assert left > 0, f"not refused within {seconds} s, after {self.heard[-300:]}"
            unsent = unsent or memoryview(more)
            if select.select([self.socket], [self.socket] if unsent else [], [], left)[1]:
                # Whether it has ended is for the next read to say, after the broker's last words.
                with contextlib.suppress(OSError):
                    unsent = unsent[self.socket.send(unsent) :]

    def _is_open(self):
        try:
            while data := self.socket.recv(64 * KIB):
                self.heard += data
        except (BlockingIOError, ssl.SSLWantReadError):
            return True
        except (ConnectionError, ssl.SSLEOFError):
            pass
        return False

    def _framed(self, data):
        return websocket_header(len(data)) + data if self.listener.websocket_path else data

    def _take(self, sent, awaited):
        self.socket.sendall(sent)
        answer = b""
        while awaited not in answer:
            data = self.socket.recv(64 * KIB)
            assert data, f"a good client was closed after {answer}"
            answer += data

    def _prove_secret(self):
        is_tls = self.listener.protocol is TLS_PEER
        ours = peer_hello(tls=is_tls)
        self.socket.sendall(ours)
        theirs = self.socket.recv(len(ours), socket.MSG_WAITALL)
        assert theirs.startswith(b"WAYBPEER")
        if not is_tls:
            self.socket.sendall(hmac.digest(SECRET.encode(), b"\1" + ours + theirs, "sha256"))
            assert self.socket.recv(1) == b"\1"


def port_of(broker, listener):
    if listener.port == "peer":
        return PEER_PORT + broker.port_offset
    return broker.port(listener.port, tls=listener.tls)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return make_authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def capped(tmp_path_factory, authority):
    """Returns the broker of a kind, which is started when it is first wanted."""
    folder = tmp_path_factory.mktemp("capped")
    tls = tls_settings(authority.sign_server())
    # No time-out may pass for a refusal.
    common = {"login_timeout": "60m", "threads": 2, "log_level": "debug"}
    brokers = []

    @functools.cache
    def of_kind(kind):
        if kind.startswith("member"):
            nodes = Cluster(folder / kind, **common, **(tls if "tls" in kind else {})).nodes
        elif kind == "proxied":
            nodes = [Broker(folder / kind, **common, proxy_protocol="on")]
        else:
            nodes = [broker := Broker(folder / kind, **common, **tls)]
            broker.settings["xmpp_peers"] = f"shop.test={LOOPBACK}:{broker.xmpp_server_port}"
        brokers.extend(nodes)
        for node in nodes:
            node.start(wrapper=capped_at(CAP_BYTES), wait=False)
        for node in nodes:
            node.wait_ready()
        return nodes[0]

    yield of_kind
    for broker in brokers:
        broker.close()
    assert not [broker.node for broker in brokers if "panicked" in broker.stderr]


@pytest.fixture
def assert_refused(capped, authority, pytestconfig, record_property):
    def check(listener, offence, *, logged_in=False, bare=False):
        broker = capped(listener.broker)
        with contextlib.closing(Line(broker, listener, authority, bare=bare)) as line:
            if logged_in:
                line.log_in()
            logged, began = len(broker.stderr), time.monotonic()
            line.offend(offence, pytestconfig.getoption("refusal_seconds"))
            record_property("refusal_seconds", time.monotonic() - began)

            def said():
                return line.heard.decode(errors="replace") + broker.stderr[logged:]

            wait_until(lambda: offence.reason in said(), lambda: f"it says why, not {said()!r}")

        with contextlib.closing(Line(broker, listener, authority)) as good:
            good.log_in()
        if listener.broker != "proxied":
            with confirming_channel(broker.url) as channel:
                queue = declare_queue(channel, durable=False, exclusive=True)
                store(channel, queue, "still served")
                assert get(channel, queue, auto_ack=True).text == "still served"

    return check


def cases(stage):
    return [
        pytest.param(listener, offence, id=f"{name}, {kind}")
        for name, listener in LISTENERS.items()
        for kind, offence in getattr(listener.protocol, stage).items()
    ]


@pytest.mark.parametrize(("listener", "offence"), cases("before_login"))
def test_before_login(assert_refused, listener, offence):
    assert_refused(listener, offence)


@pytest.mark.parametrize(("listener", "offence"), cases("after_login"))
def test_after_login(assert_refused, listener, offence):
    assert_refused(listener, offence, logged_in=True)


@pytest.mark.parametrize("offence", TLS_OFFENCES)
@pytest.mark.parametrize("port", sorted({it.port for it in LISTENERS.values() if it.tls}))
def test_in_place_of_a_tls_handshake(assert_refused, port, offence):
    listener = next(it for it in LISTENERS.values() if it.tls and it.port == port)
    assert_refused(listener, TLS_OFFENCES[offence], bare=True)


def test_stomp_body_that_never_ends(assert_refused):
    """Only over TCP, since the broker has to take all of `max_message_bytes` first."""
    offence = Offence(b"SEND\ndestination:/queue/q\n\n", "max_message_bytes", b"a")
    assert_refused(LISTENERS["stomp"], offence, logged_in=True)


def test_proxy_header_that_only_declares_a_huge_size(capped, authority, pytestconfig):
    with contextlib.closing(Line(capped("proxied"), LISTENERS["proxy header"], authority)) as line:
        line.offend(
            Offence(PROXY_V2 + b"\xff\xff"), seconds=pytestconfig.getoption("refusal_seconds")
        )


def test_the_table_has_every_port_that_is_listened_on(capped):
    def listening(broker):
        process = Path(f"/proc/{broker.process.pid}")
        own = set()
        for handle in (process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                own.add(str(handle.readlink()))
        rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()[1:]]
        open_rows = [it for it in rows if it[3] == "0A" and f"socket:[{it[9]}]" in own]
        return {int(it[1].partition(":")[2], 16) - broker.port_offset for it in open_rows}

    usual = capped("usual")
    in_table = {port_of(usual, it) - usual.port_offset for it in LISTENERS.values()}
    assert listening(usual) | listening(capped("member with tls")) == in_table


def test_the_cap_is_real(capped, tmp_path):
    limits = Path(f"/proc/{capped('usual').process.pid}/limits").read_text().splitlines()
    [limit] = [line.split()[3:5] for line in limits if line.startswith("Max data size")]
    assert limit == [str(CAP_BYTES)] * 2

    def allocates(size_bytes):
        command = [*capped_at(CAP_BYTES), sys.executable, "-c", f"bytes({size_bytes})"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    assert (allocates(CAP_BYTES // 2), allocates(CAP_BYTES)) == (True, False)

    with contextlib.closing(Broker(tmp_path / "starved")) as starved:
        result = run_waybill("serve", *starved.flags, wrapper=capped_at(4 * MIB))
    assert result.returncode != 0
    assert "memory" in result.stderr
