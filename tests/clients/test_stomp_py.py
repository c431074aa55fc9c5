"""stomp.py, in each version of STOMP and over WebSocket."""

import queue

import pytest
import stomp
from stomp.exception import ConnectFailedException

from support.broker import LOOPBACK
from support.waiting import PATIENCE_SECONDS

CONNECTIONS = {
    "1.0": stomp.Connection10,
    "1.1": stomp.Connection11,
    "1.2": stomp.Connection12,
    "websocket": stomp.WSConnection,
}


class Inbox(stomp.ConnectionListener):
    def __init__(self):
        self._frames = queue.SimpleQueue()
        self.on_message = self.on_receipt = self.on_error = self._frames.put
        self.heartbeats = queue.SimpleQueue()

    def on_heartbeat(self):
        self.heartbeats.put(True)

    def next(self, command):
        frame = self._frames.get(timeout=PATIENCE_SECONDS)
        assert frame.cmd == command, frame
        return frame


@pytest.fixture(params=CONNECTIONS)
def version(request):
    return request.param


@pytest.fixture
def connect(broker, version):
    clients = []

    def connect(password="guest", **options):
        port = broker.stomp_port
        if version == "websocket":
            port, options["ws_path"] = broker.http_port, "/ws"
        client, inbox = CONNECTIONS[version]([(LOOPBACK, port)], **options), Inbox()
        clients.append(client)
        client.set_listener("inbox", inbox)
        client.connect("guest", password, wait=True)
        return client, inbox

    yield connect
    for client in clients:
        client.disconnect()


def ack_arguments(version, message):
    """What names a message differs in each version."""
    headers = message.headers
    if version == "1.0":
        return [headers["message-id"]]
    if version == "1.1":
        return [headers["message-id"], headers["subscription"]]
    return [headers["ack"]]


def test_message_keeps_its_body_and_headers(connect):
    client, inbox = connect()

    client.send("/queue/orders", "Grüße".encode(), "text/plain", headers={"due": "12:30"})
    client.subscribe("/queue/orders", id="1")

    message = inbox.next("MESSAGE")
    assert message.body == "Grüße"
    expected = {"destination": "/queue/orders", "content-type": "text/plain", "due": "12:30"}
    assert expected.items() <= message.headers.items()


def test_unacknowledged_message_goes_to_the_next_worker(connect, version):
    first, inbox = connect()
    first.subscribe("/queue/jobs", id="1", ack="client")
    for body in ["done", "left"]:
        first.send("/queue/jobs", body)
    done, _ = inbox.next("MESSAGE"), inbox.next("MESSAGE")

    first.ack(*ack_arguments(version, done), receipt="acknowledged")
    inbox.next("RECEIPT")
    first.disconnect()

    second, inbox = connect()
    second.subscribe("/queue/jobs", id="1")
    message = inbox.next("MESSAGE")
    assert (message.body, message.headers["redelivered"]) == ("left", "true")


def test_only_a_committed_transaction_is_delivered(connect):
    client, inbox = connect()
    client.subscribe("/topic/ledger.>", id="1")

    for body, finish in [("aborted", client.abort), ("committed", client.commit)]:
        transaction = client.begin()
        client.send("/topic/ledger.eur", body, transaction=transaction)
        finish(transaction)

    assert inbox.next("MESSAGE").body == "committed"


@pytest.mark.parametrize("version", ["1.1", "1.2", "websocket"])
def test_broker_sends_heartbeats(connect):
    client, inbox = connect(heartbeats=(1000, 1000), heart_beat_receive_scale=20)

    assert inbox.heartbeats.get(timeout=PATIENCE_SECONDS)
    assert client.is_connected()


def test_wrong_password_is_refused(connect):
    with pytest.raises(ConnectFailedException):
        connect("wrong")
