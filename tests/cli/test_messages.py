"""`send`, `receive` and `browse`."""

import json
import os
from pathlib import Path

from support.api import path
from support.client import bound_queue, drain, get, texts
from support.features import await_status, queue_with, status, store
from support.waiting import wait_until

EVERY_BYTE = bytes(range(256))


def test_message_sent_to_a_new_queue_survives_a_kill_and_is_received_once(waybill, broker):
    assert "created" in waybill("send", "orders", "hello")
    broker.kill()
    broker.start()

    assert "hello" in waybill("browse", "orders")
    assert waybill("receive", "orders") == "hello\n"
    assert "'orders'" in waybill.fails(7, "receive", "orders")


def test_message_that_creates_its_queue_has_one_trace(waybill):
    waybill("send", "orders", "hello", "--message-id", "order-1")

    assert [each["state"] for each in waybill.json("trace", "order-1")["messages"]] == ["waiting"]


def test_properties_reach_an_amqp_client(waybill, channel, queue):
    ids = ["--message-id", "m", "--correlation-id", "c", "--dedup-id", "d"]
    others = ["-H", "zip=007", "-H", "total:=12", "--ttl", "1m", "--type", "paid", "--transient"]
    waybill("send", queue, "-5", *ids, *others)
    waybill("send", queue, "a repeat", *ids, "--transient")

    (message,) = drain(channel, queue)
    sent = message.properties
    assert (message.text, sent.message_id, sent.correlation_id) == ("-5", "m", "c")
    assert (sent.expiration, sent.type, sent.delivery_mode) == ("60000", "paid", 1)
    assert sent.headers == {"zip": "007", "total": 12, "x-dedup-id": "d"}


def test_binary_bodies_pass_unchanged_in_both_directions(waybill, tmp_path):
    large = EVERY_BYTE * 8192
    (tmp_path / "scan").write_bytes(large)
    waybill("send", "scans", "--file", tmp_path / "scan")
    waybill("send", "scans", stdin=EVERY_BYTE)

    assert waybill.run("receive", "scans", "--raw", "--all").stdout == large + EVERY_BYTE


def test_lines_saved_on_windows_are_one_message_each(waybill, channel, queue):
    lines = "\ufeffone\r\n\r\ntwo\r\nthree".encode()

    assert waybill.json("send", queue, "--lines", stdin=lines)["sent"] == 3
    assert texts(drain(channel, queue)) == ["one", "two", "three"]


def test_lines_stop_at_a_refusal_and_say_how_far_they_got(waybill, channel):
    queue = queue_with(channel, max_length=2, overflow="reject-publish")

    complaint = waybill.fails(6, "send", queue, "--lines", stdin=b"1\n2\n3\n4\n")
    assert "2 messages had been confirmed" in complaint


def test_message_for_a_topic_or_exchange_must_reach_a_queue(waybill, channel):
    queue = bound_queue(channel, "amq.topic", "prices.*")
    waybill("send", "--topic", "prices.eur", "1.08")

    assert get(channel, queue).text == "1.08"
    assert "no queue is bound" in waybill.fails(6, "send", "--topic", "news", "x")
    assert "'missing'" in waybill.fails(5, "send", "--exchange", "missing", "key", "x")


def test_receive_takes_no_more_than_its_count(waybill, channel, queue):
    store(channel, queue, "a", "b", "c", message_id="m")

    messages = map(json.loads, waybill("receive", queue, "-n", 2, "--json").splitlines())
    assert [(it["payload"], it["properties"]["message_id"]) for it in messages] == [
        ("a", "m"),
        ("b", "m"),
    ]
    assert not get(channel, queue).method.redelivered


def test_receive_follows_a_queue(waybill, channel, queue):
    with waybill.start("receive", queue, "--follow", "--count", 2) as follower:
        for body in ["first", "second"]:
            store(channel, queue, body)
            assert follower.stdout.readline().decode() == f"{body}\n"
    assert follower.returncode == 0


def test_receive_loses_nothing_when_its_output_fails(waybill, channel):
    queue = queue_with(channel, delivery_limit=1)
    store(channel, queue, "a", "b")
    reader, closed_pipe = os.pipe()
    os.close(reader)

    with Path("/dev/full").open("wb") as full_disk:
        outputs = [{"stdout": closed_pipe}, {"stdout": full_disk}]
        outputs.append({"preexec_fn": lambda: os.close(1)})
        codes = [waybill.start("receive", queue, "--all", **it).wait() for it in outputs]

    assert codes == [141, 1, 2]
    assert texts(drain(channel, queue)) == ["a", "b"]


def test_message_returns_when_its_receiver_is_killed_while_writing(waybill, channel, queue):
    more_than_a_pipe_holds = "x" * 500_000
    store(channel, queue, more_than_a_pipe_holds)
    with waybill.start("receive", queue) as receiver:
        receiver.stdout.read(1)
        receiver.kill()

    await_status(channel, queue, waiting=1, in_flight=0, acknowledged=0)


def test_lease_lasts_while_it_is_renewed_and_cannot_be_settled_afterwards(api, channel, queue):
    store(channel, queue, "a", "b")
    kept, left = (api.post("queues", "/", queue, "leases", seconds=s)["lease"] for s in (2, 3))

    def only_one_is_in_flight():
        api.put("leases", kept)
        return status(channel, queue)["in-flight"] == 1

    wait_until(only_one_is_in_flight, "the other lease ends")
    assert api.send("POST", path("leases", left), json={"acknowledge": 1}).status_code == 410
    assert api.send("POST", path("leases", kept), json={"acknowledge": 2}).status_code == 400
    api.post("leases", kept, acknowledge=1)
    assert texts(drain(channel, queue)) == ["b"]


def test_browse_selects_and_changes_nothing(waybill, channel, queue):
    for total in range(5):
        store(channel, queue, f"order {total}", headers={"total": total})

    result = waybill.run("browse", queue, "--selector", "total > 1", "--limit", 2, "--json")
    found = json.loads(result.stdout)
    assert [message["payload"] for message in found] == ["order 2", "order 3"]
    assert "--offset 2" in result.stderr
    assert "total: 3" in waybill("browse", queue, "--id", found[1]["id"])
    assert [message.method.redelivered for message in drain(channel, queue)] == [False] * 5
