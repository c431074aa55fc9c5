"""The PROXY protocol. The addresses in its headers are only named, never connected to."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from support.broker import LOOPBACK
from support.kafka import Producer
from support.kafka_wire import Wire
from support.waiting import PATIENCE_SECONDS, wait_until
from transports.clients import (
    ALICE,
    CLIENTS,
    TLS_CLIENTS,
    WEBSOCKET_CLIENTS,
    XMPP_CLIENTS,
    Way,
    gets_in,
    is_hung_up,
    over_amqp,
    over_mqtt,
)

REMOTE = "192.0.2.7"
SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
LOCAL = SIGNATURE + b"\x20\0\0\0"


def version_1(source):
    return f"PROXY TCP{6 if ':' in source else 4} {source} {source} 4321 5672\r\n".encode()


def version_2(source):
    padding = b"\x04\0\x03abc"
    rest = 2 * socket.inet_aton(source) + (4321).to_bytes(2) + (5672).to_bytes(2) + padding
    return SIGNATURE + b"\x21\x11" + len(rest).to_bytes(2) + rest


class Relay(socketserver.BaseRequestHandler):
    """Sends the header's last piece together with the client's first bytes."""

    def handle(self):
        *pieces, last = self.server.pieces
        with socket.create_connection(self.server.target) as broker, contextlib.suppress(OSError):
            broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in pieces:
                broker.sendall(piece)
                select.select([broker], [], [], 0.001)
            broker.sendall(last + self.request.recv(1 << 16))
            other = {broker: self.request, self.request: broker}
            while True:
                source = select.select(list(other), [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                other[source].sendall(data)


@pytest.fixture
def proxy():
    """`Way(through=proxy(header))` goes through a proxy that sends this header."""
    with contextlib.ExitStack() as stack:

        def start(pieces, port):
            server = stack.enter_context(socketserver.ThreadingTCPServer((LOOPBACK, 0), Relay))
            server.pieces, server.target, server.daemon_threads = pieces, (LOOPBACK, port), True
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield lambda *pieces: lambda port: start(pieces, port)


@pytest.fixture
def broker(new_broker):
    return new_broker(proxy_protocol="on", **ALICE).start()


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("header", [version_1, version_2])
def test_address_in_the_header_decides_about_guest(broker, proxy, client, header):
    # Where the header is optional, the client may have written it.
    is_believed = client not in WEBSOCKET_CLIENTS
    assert gets_in(client, Way(broker, through=proxy(header(LOOPBACK)))) == is_believed
    assert not gets_in(client, Way(broker, through=proxy(header(REMOTE))))
    # XMPP takes no password from another machine without TLS.
    needs_tls = client in XMPP_CLIENTS
    assert gets_in(client, Way(broker, through=proxy(header(REMOTE)), **ALICE)) != needs_tls


@pytest.mark.parametrize(
    ("header", "logged"),
    [(version_2(REMOTE), f"{REMOTE}:4321"), (version_1("2001:db8::7"), "[2001:db8::7]:4321")],
    ids=["v2", "v1"],
)
def test_log_names_the_client_even_from_a_header_in_pieces(broker, proxy, header, logged):
    assert not gets_in(over_amqp, Way(broker, through=proxy(*[bytes([each]) for each in header])))
    assert f"from {logged}" in broker.stderr


@pytest.mark.parametrize("header", [LOCAL, b"PROXY UNKNOWN\r\n"], ids=["local", "unknown"])
def test_header_without_an_address_lends_no_trust(broker, proxy, header):
    assert not gets_in(over_mqtt, Way(broker, through=proxy(header)))
    assert gets_in(over_mqtt, Way(broker, through=proxy(header), **ALICE))


@pytest.mark.parametrize("client", TLS_CLIENTS)
def test_header_comes_before_tls(new_tls_broker, authority, proxy, client):
    broker = new_tls_broker(proxy_protocol="10.0.0.0/8, 127.0.0.1", **ALICE).start()

    assert gets_in(client, Way(broker, authority, through=proxy(version_2(REMOTE)), **ALICE))


def test_kafka_client_is_referred_to_the_proxy(new_broker, proxy):
    broker = new_broker(proxy_protocol="on")
    port = proxy(version_2(LOOPBACK))(broker.kafka_port)
    broker.settings |= {"advertised_host": LOOPBACK, "kafka_advertised_port": port}
    broker.start()

    with contextlib.closing(Producer(bootstrap_servers=f"{LOOPBACK}:{port}")) as producer:
        producer.send("topic", b"hello")

    with Wire(socket.create_connection((LOOPBACK, port), PATIENCE_SECONDS)) as wire:
        assert wire.values("topic") == [b"hello"]


@pytest.mark.parametrize("setting", ["off", "10.0.0.0/8"])
def test_others_connect_directly_and_cannot_send_a_header(new_broker, proxy, setting):
    broker = new_broker(proxy_protocol=setting).start()

    assert gets_in(over_mqtt, Way(broker))
    assert not gets_in(over_mqtt, Way(broker, through=proxy(version_1(LOOPBACK))))


@pytest.mark.parametrize(
    ("wire", "complaint"),
    [
        (b"AMQP\0\0\x09\x01", "proxy_protocol"),
        (b"PROXY TCP4 " + b"1" * 200, "proxy_protocol"),
        (SIGNATURE + b"\x21\x11\xff\xff" + bytes(5000), "above 4096 bytes"),
        (b"PROXY TCP4", "login_timeout"),
    ],
    ids=["missing", "endless", "huge", "unfinished"],
)
def test_bad_header_closes_the_connection(new_broker, wire, complaint):
    broker = new_broker(proxy_protocol="on", login_timeout="1s").start()
    with socket.create_connection((LOOPBACK, broker.amqp_port), PATIENCE_SECONDS) as connection:
        connection.sendall(wire)
        assert is_hung_up(connection)

    wait_until(lambda: complaint in broker.stderr, "the log says why")


def test_health_checks_work_and_are_not_logged(broker):
    socket.create_connection((LOOPBACK, broker.amqp_port)).close()
    for header in (b"", LOCAL, version_1(REMOTE)):
        with socket.create_connection((LOOPBACK, broker.http_port), PATIENCE_SECONDS) as check:
            check.sendall(header + b"GET /health/ready HTTP/1.1\r\nHost: broker\r\n\r\n")
            assert check.recv(100).startswith(b"HTTP/1.1 200")

    assert "WARN" not in broker.stderr
