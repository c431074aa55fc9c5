"""Clients that leave, or stay, without reading what they are sent."""

import contextlib
import select
import signal
import socket

import pytest

from support import MIB
from support.waiting import PATIENCE_SECONDS, wait_until
from transports.clients import STOMP_CONNECT, Way, connect_amqp, open_websocket

SUBSCRIBE = "SUBSCRIBE\nid:1\ndestination:/queue/backlog\nack:auto\n\n\0"
BACKLOG = 40


def open_stomp(way, transport):
    """The socket, and a function that sends text on it."""
    if transport == "websocket":
        client = open_websocket(way)
        return client.sock, client.send
    connection = socket.create_connection(way.address("stomp"), PATIENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if way.trusting:
        connection = way.context().wrap_socket(connection, server_hostname="localhost")
    return connection, lambda text: connection.sendall(text.encode())


@contextlib.contextmanager
def suspended(broker):
    broker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("transport", ["tcp", "tls", "websocket"])
def test_last_words_are_read_and_the_backlog_stays(new_tls_broker, authority, transport):
    """Closing with unread input resets the socket, so the broker's next write fails."""
    broker = new_tls_broker().start()
    with connect_amqp(Way(broker)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()

        def status(name):
            return channel.queue_declare(name, durable=True).method

        assert status("backlog").message_count == status("last").message_count == 0
        for _ in range(BACKLOG):
            channel.basic_publish("", "backlog", bytes(MIB))
        way = Way(broker, authority if transport == "tls" else None)
        leaver, send = open_stomp(way, transport)
        send(STOMP_CONNECT.format("") + SUBSCRIBE)
        wait_until(lambda: status("backlog").message_count < BACKLOG - 1, "deliveries flow")
        assert select.select([leaver], [], [], PATIENCE_SECONDS)[0]

        with suspended(broker):
            send("SEND\ndestination:/queue/last\n\nwords\0" * 500)
            leaver.close()

        wait_until(lambda: status("last").message_count == 500, "its last words have arrived")
        wait_until(lambda: status("backlog").consumer_count == 0, "it is gone")
        assert status("backlog").message_count > BACKLOG / 2


def test_http_client_that_asks_and_never_reads_is_closed(new_broker):
    way = Way(new_broker(login_timeout="1s").start())
    requests = b"GET /health/ready HTTP/1.1\r\nHost: broker\r\n\r\n" * 1000
    with socket.socket() as connection:
        connection.settimeout(PATIENCE_SECONDS)
        # With small segments the broker's socket stays small, and is soon full.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        connection.connect(way.address("http"))

        with pytest.raises(ConnectionError):
            wait_until(lambda: connection.sendall(requests), "it is closed", pause=lambda _: None)
