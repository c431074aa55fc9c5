"""Logging in, and the commands about connections and about the broker."""

import socket
import time

import pytest
import redis

from support.resp import RawRedis, array, connect, hear, listen

ANN = {"user": "ann", "password": "secret"}


@pytest.mark.parametrize("protocol", [2, 3])
def test_only_a_named_user_comes_in_once_guests_are_off(new_broker, protocol):
    broker = new_broker(allow_guest="false", **ANN).start()

    for login in ({}, {"username": "ann", "password": "wrong"}, {"password": "secret"}):
        with pytest.raises(redis.AuthenticationError):
            connect(broker, protocol=protocol, **login).publish("a", "x")
    with connect(broker, protocol=protocol, username="ann", password="secret") as client:
        assert client.client_info()["user"] == "ann"


def test_password_alone_is_that_of_the_user_named_default(new_broker):
    broker = new_broker(user="default", password="secret").start()

    for protocol in (2, 3):
        with connect(broker, protocol=protocol, password="secret") as client:
            assert client.client_info()["user"] == "default"


def test_refused_hello_changes_nothing_and_reset_logs_out(new_broker):
    broker = new_broker(allow_guest="false", **ANN).start()
    with RawRedis(broker.redis_port) as raw:
        assert raw.send("HELLO 3 AUTH ann wrong SETNAME me").line().startswith("-WRONGPASS")
        assert raw.send("SUBSCRIBE a").line().startswith("-NOAUTH")
        raw.send("AUTH ann secret\r\nCLIENT GETNAME\r\nRESET").expect(b"+OK\r\n$-1\r\n+RESET\r\n")
        assert raw.send("PUBLISH a x").line().startswith("-NOAUTH")
        raw.send("AUTH ann secret\r\nPUBLISH a x").expect(b"+OK\r\n:0\r\n")


def test_user_may_be_named_after_the_greeting_but_not_changed_after_use(new_broker):
    broker = new_broker(**ANN).start()
    with RawRedis(broker.redis_port) as raw:
        raw.use_resp3()
        raw.send("CLIENT SETINFO LIB-NAME x\r\nAUTH ann secret").expect(b"+OK\r\n+OK\r\n")

        assert "belongs to user 'ann'" in raw.send("AUTH guest guest").line()
        assert b" user=ann " in raw.send("CLIENT INFO\r\nQUIT").until_closed()


def test_guessing_passwords_ends_the_connection(raw):
    assert raw.send(b"AUTH guest guess\r\n" * 100).until_closed().count(b"-WRONGPASS") == 10


def test_silent_connection_is_cut_off_only_if_it_needs_a_password(new_broker):
    lenient = new_broker(login_timeout="100ms").start()
    strict = new_broker(login_timeout="100ms", allow_guest="false", **ANN).start()
    with RawRedis(lenient.redis_port) as pooled, RawRedis(strict.redis_port) as stranger:
        assert b"login_timeout" in stranger.until_closed()
        # Longer than the broker gives a connection that it is closing.
        time.sleep(3.5)
        pooled.send("PUBLISH a x").expect(b":0\r\n")


def test_connections_are_described(broker):
    with (
        connect(broker, client_name="reader", db=3, protocol=2) as other,
        connect(broker) as client,
    ):
        subscriber = listen(other, subscribe=["a", "b"], psubscribe=["c*"])
        (listed,) = client.client_list(_type="pubsub")

        expected = {"name": "reader", "db": "3", "sub": "2", "psub": "1", "flags": "P", "resp": "2"}
        assert listed.items() >= (expected | {"cmd": "psubscribe", "user": "guest"}).items()
        assert listed["lib-ver"] == redis.__version__
        assert client.client_info()["id"] == client.client_id() != int(listed["id"])
        assert client.client_list(client_id=[listed["id"]])[0]["addr"] == listed["addr"]
        subscriber.close()


@pytest.mark.parametrize(
    "selector",
    [
        ["ID", "{id}"],
        ["ADDR", "{addr}"],
        ["TYPE", "pubsub"],
        ["USER", "guest"],
        ["LADDR", "{laddr}"],
        ["{addr}"],
    ],
)
def test_killed_subscriber_is_gone_and_other_protocols_stay(broker, raw, channel, selector):
    raw.send("SUBSCRIBE a").expect(array("subscribe", "a", 1))
    with connect(broker) as client:
        (victim,) = client.client_list(_type="pubsub")
        words = [word.format(**victim) for word in selector]

        assert client.client_kill_filter(_id=victim["id"], maxage=3600) == 0
        assert client.execute_command("CLIENT", "KILL", *words) in (1, "OK")
        assert raw.until_closed() == b""
        assert client.publish("a", "x") == 0
    channel.queue_declare("still-here")


def test_client_that_kills_itself_is_answered_first(raw):
    raw.send("CLIENT KILL USER guest").expect(b":0\r\n")

    assert raw.send("CLIENT KILL USER guest SKIPME no\r\nPING").until_closed() == b":1\r\n"


def test_user_neither_sees_nor_kills_another_users_connections(new_broker):
    broker = new_broker(**ANN).start()
    with connect(broker, username="ann", password="secret") as ann, connect(broker) as guest:
        subscriber = listen(ann, subscribe=["a"])

        assert [client["user"] for client in guest.client_list()] == ["guest"]
        assert guest.client_kill_filter(user="ann") == guest.client_kill_filter(_type="pubsub") == 0
        guest.publish("a", "x")
        assert hear(subscriber, 1) == [("message", "a", "x")]


def test_info_has_the_sections_that_are_asked_for(client):
    subscriber = listen(client, subscribe=["a", "b"], psubscribe=["c*"])
    expected = {"loading": 0, "role": "master", "pubsub_channels": 2, "pubsub_patterns": 1}

    assert client.info().items() >= expected.items()
    assert client.info("CLIENTS", "cluster") == {
        "connected_clients": 2,
        "pubsub_clients": 1,
        "cluster_enabled": 0,
    }
    subscriber.close()


def test_every_command_that_is_listed_is_known_and_no_other(broker, client):
    commands = client.command()

    assert len(commands) == client.command_count()
    assert commands["publish"]["arity"] == 3
    for name in commands:
        with RawRedis(broker.redis_port) as raw:
            assert "unknown command" not in raw.send(name).line()
    with pytest.raises(redis.ResponseError, match=r"unknown command 'SET'.*message broker"):
        client.set("key", bytes(1_000_000))
    assert "NUMPAT" in client.execute_command("PUBSUB", "HELP")


def test_client_that_closes_its_sending_side_gets_every_reply(raw):
    raw.send(b"PUBLISH a x\r\n" * 1000 + b"MULTI\r\nEXEC\r\nSUBSCRIBE a\r\n")
    raw.socket.shutdown(socket.SHUT_WR)

    assert raw.until_closed() == b":0\r\n" * 1000 + b"+OK\r\n*0\r\n" + array("subscribe", "a", 1)


def test_stopping_broker_closes_a_subscriber(broker, raw):
    raw.send("SUBSCRIBE a").expect(array("subscribe", "a", 1))
    broker.stop()

    assert raw.until_closed() == b""


def test_client_info_has_the_numbers_that_older_redis_py_looks_up(raw):
    fields = raw.send("CLIENT INFO\r\nQUIT").until_closed().decode().split()
    numbers = "multi qbuf qbuf-free argv-mem obl oll omem tot-mem"

    assert set(numbers.split()) <= {field.partition("=")[0] for field in fields}
