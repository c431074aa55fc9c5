"""Every listener refuses malformed and oversized input in time, under a cap on memory."""

import contextlib
import functools
import hmac
import select
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest

from robustness.offences import (
    LISTENERS,
    PROXY_V2,
    TLS_OFFENCES,
    TLS_PEER,
    Offence,
    peer_hello,
    upgrade,
    websocket_header,
)
from support import GIB, KIB, MIB
from support.broker import LOOPBACK, PEER_PORT, Broker, run_waybill
from support.client import confirming_channel, declare_queue, get
from support.cluster import SECRET, Cluster
from support.features import store
from support.federation import tls_settings
from support.waiting import PATIENCE_SECONDS, wait_until
from transports.certificates import make_authority

pytestmark = [
    pytest.mark.waybill_only,
    pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit"),
]

CAP_BYTES = GIB


def capped_at(size_bytes):
    """RLIMIT_DATA counts all that is allocated, touched or not.

    RLIMIT_AS would also count the address space that the C library sets aside for each thread.
    """
    return ["prlimit", f"--data={size_bytes}", "--core=0"]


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
