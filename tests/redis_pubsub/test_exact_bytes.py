"""Conversations, byte for byte. Where redis-server is installed, it is held to the same bytes."""

import shutil
import subprocess

import pytest

from support.broker import LOOPBACK, REDIS_PORT, port_is_free, reserve_port_offset
from support.resp import RawRedis, array, push
from support.waiting import wait_until

OK = b"+OK\r\n"
SYNTAX = b"-ERR syntax error\r\n"
SERVERS = ["waybill", *(["redis-server"] if shutil.which("redis-server") else [])]


@pytest.fixture(scope="module", params=SERVERS)
def port(request, tmp_path_factory):
    if request.param == "waybill":
        yield request.getfixturevalue("shared_broker").redis_port
        return
    offset, lock = reserve_port_offset()
    port = REDIS_PORT + offset
    command = ["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""]
    with lock, subprocess.Popen(command, cwd=tmp_path_factory.mktemp("redis")) as server:
        try:
            wait_until(lambda: not port_is_free(port), "redis-server listens")
            yield port
        finally:
            server.kill()


@pytest.fixture
def raw(port):
    with RawRedis(port) as client:
        yield client
        assert client.send("RESET\r\nQUIT").until_closed() == b"+RESET\r\n+OK\r\n"


def error(text):
    return f"-ERR {text}\r\n".encode()


def converse(raw, *exchanges):
    for request, *replies in exchanges:
        raw.send(request).expect(b"".join(replies))


def test_subscriptions_are_counted_with_shard_channels_apart(raw):
    converse(
        raw,
        ("SUBSCRIBE a a", array("subscribe", "a", 1), array("subscribe", "a", 1)),
        ("SSUBSCRIBE a", array("ssubscribe", "a", 1)),
        ("PSUBSCRIBE a.*/b", array("psubscribe", "a.*/b", 2)),
        ("UNSUBSCRIBE other", array("unsubscribe", "other", 2)),
        ("UNSUBSCRIBE", array("unsubscribe", "a", 1)),
        ("UNSUBSCRIBE", array("unsubscribe", None, 1)),
        ("SUNSUBSCRIBE", array("sunsubscribe", "a", 0)),
        ("PUNSUBSCRIBE", array("punsubscribe", "a.*/b", 0)),
    )


@pytest.mark.parametrize("verb", ["unsubscribe", "punsubscribe", "sunsubscribe"])
def test_zero_count_reply_is_sent_although_there_is_nothing_to_leave(raw, verb):
    converse(raw, (verb, array(verb, None, 0)), (f"{verb} a", array(verb, "a", 0)))
    raw.use_resp3()
    converse(raw, (verb, push(verb, None, 0)))


def test_resp2_subscriber_may_only_change_subscriptions_and_ping(raw):
    allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET"
    refusal = f"only {allowed} are allowed in this context"
    converse(
        raw,
        ("SUBSCRIBE a\r\nPING", array("subscribe", "a", 1), array("pong", "")),
        ("PING x", array("pong", "x")),
        ("PUBLISH a x", error(f"Can't execute 'publish': {refusal}")),
        ("CLIENT ID", error(f"Can't execute 'client|id': {refusal}")),
        ("GET a", error(f"Can't execute 'get': {refusal}")),
        ("UNSUBSCRIBE\r\nPING", array("unsubscribe", "a", 0), b"+PONG\r\n"),
    )


def test_messages_are_arrays_in_resp2_and_pushes_in_resp3(raw, port):
    name, payload = b"a.b/\xff\r\n", bytes(range(256))
    with RawRedis(port) as publisher:
        for frame in (array, push):
            converse(
                raw,
                (array("SUBSCRIBE", name), frame("subscribe", name, 1)),
                ("PSUBSCRIBE a.?/*", frame("psubscribe", "a.?/*", 2)),
                (array("SSUBSCRIBE", name), frame("ssubscribe", name, 1)),
            )
            converse(
                publisher,
                (array("PUBLISH", name, payload), b":2\r\n"),
                (array("SPUBLISH", name, ""), b":1\r\n"),
                (array("PUBSUB", "CHANNELS", "a.*"), array(name)),
                (array("PUBSUB", "SHARDNUMSUB", name, "x"), array(name, 1, "x", 0)),
                ("PUBSUB NUMPAT", b":1\r\n"),
            )
            raw.expect(frame("message", name, payload) + frame("pmessage", "a.?/*", name, payload))
            raw.expect(frame("smessage", name, ""))
            converse(raw, ("RESET", b"+RESET\r\n"))
            raw.use_resp3()


def test_resp3_subscriber_may_do_anything(raw):
    raw.use_resp3()
    converse(
        raw,
        ("SUBSCRIBE a", push("subscribe", "a", 1)),
        ("PING", b"+PONG\r\n"),
        ("PUBSUB NUMSUB a", array("a", 1)),
        ("CLIENT GETNAME", b"_\r\n"),
        ("INFO cluster", b"=34\r\ntxt:# Cluster\r\ncluster_enabled:0\r\n\r\n"),
    )


def test_reset_forgets_the_version_the_name_and_the_transaction(raw):
    raw.use_resp3()
    converse(
        raw,
        ("CLIENT SETNAME me\r\nCLIENT GETNAME", OK, b"$2\r\nme\r\n"),
        ("MULTI\r\nRESET", OK, b"+RESET\r\n"),
        ("CLIENT GETNAME", b"$-1\r\n"),
        ("EXEC", error("EXEC without MULTI")),
    )


def test_transactions(raw):
    queued, aborted = (
        b"+QUEUED\r\n",
        b"-EXECABORT Transaction discarded because of previous errors.\r\n",
    )
    converse(
        raw,
        ("MULTI\r\nEXEC", OK, array()),
        ("MULTI\r\nMULTI", OK, error("MULTI calls can not be nested")),
        ("PUBLISH a x\r\nSPUBLISH a x\r\nEXEC", queued, queued, array(0, 0)),
        ("MULTI\r\nPUBLISH a", OK, error("wrong number of arguments for 'publish' command")),
        ("PUBLISH a x\r\nEXEC", queued, aborted),
        ("MULTI\r\nDISCARD\r\nDISCARD", OK, OK, error("DISCARD without MULTI")),
    )


def test_inline_commands_have_quotes_and_escapes(raw):
    converse(
        raw,
        (b"\r\n*0\r\n*-1\r\n  pInG \n", b"+PONG\r\n"),
        (r'ECHO "a \x41\xZ\n\""', b'$7\r\na AxZ\n"\r\n'),
        (r"ECHO it'\'s \n'", b"$7\r\nit's \\n\r\n"),
        ('ECHO ""', b"$0\r\n\r\n"),
    )


def test_mistakes_are_answered_and_the_connection_goes_on(raw):
    converse(
        raw,
        ("HELLO 4", b"-NOPROTO unsupported protocol version\r\n"),
        ("HELLO x", error("Protocol version is not an integer or out of range")),
        ("HELLO 3 AUTH me", error("Syntax error in HELLO option 'AUTH'")),
        ("AUTH a b c", SYNTAX),
        ("PING a b", error("wrong number of arguments for 'ping' command")),
        ("SUBSCRIBE", error("wrong number of arguments for 'subscribe' command")),
        ("SELECT 16", error("DB index is out of range")),
        ("SELECT 01", error("value is not an integer or out of range")),
        ("FLUSHDB now", SYNTAX),
        ("PUBSUB", error("wrong number of arguments for 'pubsub' command")),
        ("PUBSUB x", error("unknown subcommand 'x'. Try PUBSUB HELP.")),
        ("CLIENT ID x", error("wrong number of arguments for 'client|id' command")),
        ("CLIENT KILL nobody", error("No such client")),
        ("CLIENT KILL ID 0", error("client-id should be greater than 0")),
        ("CLIENT KILL ID 1 x", SYNTAX),
        ("CLIENT KILL SKIPME perhaps", SYNTAX),
        ("CLIENT LIST TYPE x", error("Unknown client type 'x'")),
        ("CLIENT LIST ID x", error("Invalid client ID")),
        (
            'CLIENT SETNAME "a b"',
            error("Client names cannot contain spaces, newlines or special characters."),
        ),
        ("COMMAND INFO nothing", array(None)),
        ("COMMAND LIST FILTERBY PATTERN SPUB*", array("spublish")),
        ("COMMAND GETKEYS PUBLISH a b", error("The command has no key arguments")),
        ("INFO nothing", b"$0\r\n\r\n"),
    )


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"*x\r\n", "invalid multibulk length"),
        (b"*01\r\n", "invalid multibulk length"),
        (b"*99999999999999999999\r\n", "invalid multibulk length"),
        (b"*1\r\n*1\r\n", "expected '$', got '*'"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b'ECHO "a\r\n', "unbalanced quotes in request"),
        (b"ECHO 'a'b\r\n", "unbalanced quotes in request"),
    ],
)
def test_broken_framing_is_answered_after_what_came_before_it(port, data, complaint):
    with RawRedis(port) as raw:
        answer = raw.send(b"PUBLISH nobody x\r\n" + data).until_closed()

    assert answer == b":0\r\n" + error(f"Protocol error: {complaint}")
