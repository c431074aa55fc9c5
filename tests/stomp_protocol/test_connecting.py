"""Versions, logins, virtual hosts, heart-beats and goodbyes."""

import socket

import pytest

from support.features import takes_at_least, waiting_count
from support.stomp import RawStomp


@pytest.mark.parametrize("verb", ["CONNECT", "STOMP"])
@pytest.mark.parametrize(
    ("header", "agreed"),
    [
        ("", "1.0"),
        ("accept-version:1.0,1.1,2.0\n", "1.1"),
        ("accept-version:1.2,1.1,1.0\n", "1.2"),
    ],
)
def test_highest_common_version_is_used(dial, verb, header, agreed):
    raw = dial()
    raw.write(f"{verb}\n{header}\n\0")
    headers = raw.read("CONNECTED").headers
    assert headers["version"] == agreed
    assert headers["server"].startswith("Waybill/")
    assert headers["session"]


def test_client_with_no_version_in_common_is_told_which_there_are(dial):
    raw = dial()
    raw.write("CONNECT\naccept-version:2.0\n\n\0")
    assert raw.expect_error("1.2").headers["version"] == "1.0,1.1,1.2"


@pytest.mark.parametrize("host", ["/", "", "localhost", "mq.example.com", "10.0.0.1:61613", "::1"])
def test_host_name_means_the_default_virtual_host(dial, host):
    assert dial().connect(more=f"host:{host}\n").connected.headers["version"] == "1.2"


@pytest.mark.parametrize(
    ("headers", "complaint"),
    [
        ("host:/staging\n", "vhost '/staging' not found"),
        ("login:guest\npasscode:wrong\n", "wrong name or password"),
        ("login:guest\n", "wrong name or password"),
        ("heart-beat:soon\n", "invalid header 'heart-beat'"),
    ],
)
def test_bad_connect_is_refused(dial, headers, complaint):
    raw = dial()
    raw.write(f"CONNECT\naccept-version:1.2\n{headers}\n\0")
    raw.expect_error(complaint)


def test_password_has_colons_and_backslashes_that_nobody_escapes(new_broker, version):
    password = r"a:b\c\t:"
    raw = RawStomp(new_broker(user="ada", password=password).start())
    raw.connect(version, f"login:ada\npasscode:{password}\n")
    raw.write("SEND\ndestination:/queue/a\nuser-id:ada\nreceipt:sent\n\n\0")
    assert raw.read("RECEIPT").headers == {"receipt-id": "sent"}


def test_broker_sends_heart_beats_to_a_client_that_wants_them(dial):
    raw = dial().connect(more="heart-beat:0,100\n")
    assert raw.connected.headers["heart-beat"] == "100,0"
    assert raw.input.read(3) == b"\n\n\n"


def test_silent_client_is_dropped_and_one_that_beats_is_not(dial, client, jobs):
    client.send(jobs, "resize")
    beating = dial().connect(more="heart-beat:100,100\n")
    with takes_at_least(200):
        silent = dial().connect(more="heart-beat:100,0\n")
        silent.write(f"SUBSCRIBE\nid:0\ndestination:{jobs}\nack:client\n\n\0")
        silent.read("MESSAGE")
        client.subscribe(jobs)
        while not client.received_so_far():
            beating.write(beating.input.read(1))
    silent.expect_error("not even a heartbeat")
    beating.write("DISCONNECT\nreceipt:alive\n\n\0")
    beating.read("RECEIPT")


def test_script_sends_everything_at_once_and_closes_its_side(dial, channel, name, jobs):
    raw = dial()
    raw.write(
        f"CONNECT\n\n\0BEGIN\ntransaction:t\n\n\0SEND\ndestination:{jobs}\ntransaction:t\n\none\0"
        "COMMIT\ntransaction:t\nreceipt:done\n\n\0"
    )
    raw.socket.shutdown(socket.SHUT_WR)
    raw.read("CONNECTED")
    raw.read("RECEIPT")
    assert raw.input.read() == b""
    assert waiting_count(channel, name) == 1


def test_receipts_come_in_the_order_of_their_frames(dial, jobs, news):
    frames = [
        f"SEND\ndestination:{jobs}",
        f"SEND\ndestination:{news}\npersistent:false",
        "BEGIN\ntransaction:t",
        f"SUBSCRIBE\nid:0\ndestination:{news}",
        f"SEND\ndestination:{jobs}\ntransaction:t",
        "UNSUBSCRIBE\nid:0",
        "COMMIT\ntransaction:t",
        f"SEND\ndestination:{jobs}",
        "DISCONNECT",
    ]
    raw = dial().connect()
    raw.write("".join(f"{frame}\nreceipt:{n}\n\n\0" for n, frame in enumerate(frames)))
    receipts = [int(raw.read("RECEIPT").headers["receipt-id"]) for _ in frames]
    assert receipts == list(range(len(frames)))
    assert raw.input.read() == b""


def test_client_is_told_that_the_broker_is_stopping(new_broker):
    broker = new_broker().start()
    raw = RawStomp(broker).connect()
    broker.stop()
    raw.expect_error("shutting down")
