"""Sending to `NAME@queue.DOMAIN`, and taking from it."""

import pytest

from support.client import declare_queue, drain, get, texts
from support.features import await_message, queue_and_dead_letters, queue_with, store
from support.xmpp import body_of, condition_of, headers_of, name_of
from xmpp.accounts import inbox_of, name_in
from xmpp.stanzas import (
    TYPING,
    answer_to,
    at_queue,
    headers,
    message,
    messages,
    next_presence,
    numbers,
    presence,
    presences,
    refusal,
    start_taking,
    take,
    tell,
)


def worker_at(xmpp, queue, enable=None):
    """It acknowledges nothing until it is told to."""
    worker = xmpp.bound() if enable is None else xmpp.bound().enable(enable)
    worker.acknowledges = False
    return start_taking(worker, queue)


def test_message_makes_its_queue_and_a_worker_takes_it(xmpp, alice, bob, jobs):
    tell(alice, at_queue(jobs), "pay", attributes="id='7'", extra="<x xmlns='urn:x'/>")
    tell(alice, at_queue(jobs), None, extra=TYPING)
    xmpp.await_ledger(jobs, entered=1, waiting=1)

    job = start_taking(bob, jobs).message()

    assert (job.get("from"), job.get("to"), body_of(job)) == (at_queue(jobs), bob.jid, "pay")
    assert headers_of(job) == {"message-id": "7", "xmpp-from": alice.jid}
    assert job.find("{urn:x}x") is not None
    xmpp.await_ledger(jobs, bob, acknowledged=1)


def test_only_a_headline_is_not_persistent(alice, amqp, jobs):
    for kind in ("chat", "normal", "headline"):
        tell(alice, at_queue(jobs), kind, kind=kind)

    assert [it.properties.delivery_mode == 2 for it in drain(amqp, jobs)] == [True, True, False]


def test_workers_compete(xmpp, alice, jobs):
    workers = [start_taking(xmpp.bound(), jobs) for _ in range(2)]

    tell(alice, at_queue(jobs), *numbers(10))

    shares = [take(it, 5) for it in workers]
    assert sorted(shares[0] + shares[1]) == numbers(10)


def test_worker_of_a_higher_priority_gets_a_hundred_first(xmpp, alice, jobs):
    spare = start_taking(xmpp.bound(), jobs)
    busy = start_taking(xmpp.bound(), jobs, "<priority>5</priority>")

    tell(alice, at_queue(jobs), *numbers(103))

    assert take(spare, 3) == numbers(100, 103)
    assert take(busy, 100) == numbers(100)


@pytest.mark.parametrize("to_queue", [True, False], ids=["to the queue", "to everybody"])
def test_unavailable_presence_ends_the_taking(xmpp, alice, bob, jobs, to_queue):
    start_taking(start_taking(bob, jobs), jobs)

    bob.send(presence(at_queue(jobs) if to_queue else None, "unavailable"))

    assert ("unavailable", at_queue(jobs)) in presences(bob)
    tell(alice, at_queue(jobs), "pay")
    xmpp.await_ledger(jobs, bob, waiting=1)


@pytest.mark.parametrize(
    "enable", [None, "", "resume='true'"], ids=["pings", "counts", "resumable"]
)
def test_jobs_of_a_cut_connection_go_back_at_once(xmpp, alice, bob, jobs, enable):
    worker = worker_at(xmpp, jobs, enable)
    tell(alice, at_queue(jobs), "one", "two")
    take(worker, 2)
    start_taking(bob, jobs)

    worker.cut()

    got = [bob.message() for _ in range(2)]
    assert [body_of(it) for it in got] == ["one", "two"]
    assert {headers_of(it)["redelivered"] for it in got} == {"true"}


def test_worker_that_resumes_gets_its_unacknowledged_jobs_again(xmpp, alice, jobs):
    worker = worker_at(xmpp, jobs, "resume='true'")
    tell(alice, at_queue(jobs), "one", "two")
    take(worker, 1)
    xmpp.cut(worker)

    worker = xmpp.resume(worker)

    assert take(worker, 2) == ["one", "two"]
    xmpp.await_ledger(jobs, worker, entered=2, acknowledged=2)


@pytest.mark.parametrize("enable", [None, "resume='true'"], ids=["pings", "counts"])
def test_refused_job_comes_again_or_is_dead_lettered(xmpp, amqp, enable):
    jobs, dead = queue_and_dead_letters(amqp)
    store(amqp, jobs, "hard")
    worker = worker_at(xmpp, jobs, enable)

    worker.send(refusal(worker.message(), "wait"))
    again = worker.message()
    assert headers_of(again)["redelivered"] == "true"
    worker.send(refusal(again, "cancel"))

    assert await_message(amqp, dead).text == "hard"
    xmpp.await_ledger(jobs, entered=1, dead_lettered=1, acknowledged=0)


def test_refusal_touches_only_the_job_that_it_names(xmpp, amqp):
    jobs, dead = queue_and_dead_letters(amqp)
    store(amqp, jobs, "good", "bad", "fine")
    worker = start_taking(xmpp.bound(), jobs)
    _, bad, _ = (worker.message() for _ in range(3))

    worker.send(2 * refusal(bad, "cancel") + f"<message type='error' to='{at_queue(jobs)}'/>")

    xmpp.await_ledger(jobs, worker, entered=3, acknowledged=2, dead_lettered=1)
    assert texts(drain(amqp, dead)) == ["bad"]


@pytest.mark.parametrize(
    "change",
    [{"kind": "unavailable"}, {"content": "<priority>1</priority>"}],
    ids=["unavailable", "new priority"],
)
def test_job_can_still_be_refused_after_a_change_of_presence(xmpp, amqp, change):
    jobs, _ = queue_and_dead_letters(amqp)
    store(amqp, jobs, "unfinished")
    worker = worker_at(xmpp, jobs, "")
    job = worker.message()
    worker.send(presence(at_queue(jobs), **change))
    next_presence(worker)

    worker.send(refusal(job, "cancel"))
    worker.acknowledges = True

    worker.drain()
    worker.drain()
    xmpp.await_ledger(jobs, worker, in_flight=0, dead_lettered=1)


def test_job_that_was_put_back_is_not_acknowledged_by_a_resumption(xmpp, alice, jobs):
    worker = worker_at(xmpp, jobs, "resume='true'")
    tell(alice, at_queue(jobs), "later")
    worker.send(refusal(worker.message(), "wait"))
    received = worker.received
    worker.handled()
    xmpp.cut(worker)
    worker.received = received

    assert take(xmpp.resume(worker), 1) == ["later"]


def test_worker_that_refuses_for_ever_and_never_acknowledges_is_disconnected(xmpp, alice, jobs):
    tell(alice, at_queue(jobs), *numbers(100))
    worker = worker_at(xmpp, jobs, "")

    for _ in range(20_000):
        if name_of(stanza := worker.read()) == "error":
            break
        if name_of(stanza) == "message":
            worker.send(refusal(stanza, "wait"))

    assert condition_of(stanza) == "policy-violation"
    xmpp.await_ledger(jobs, waiting=100)


@pytest.mark.parametrize(
    ("name", "escaped"),
    [
        ("DLQ", r"\44\4c\51"),
        ("a b/c@d", r"a\20b\2fc\40d"),
        ("é\\41", r"\c3\a9\5c41"),
        ("orders.eu-1", "orders.eu-1"),
    ],
)
def test_any_queue_has_an_address(alice, amqp, name, escaped):
    tell(alice, at_queue(escaped), "there")
    assert get(amqp, name, auto_ack=True).text == "there"

    store(amqp, name, "back")

    assert take(start_taking(alice, escaped), 1) == ["back"]


@pytest.mark.parametrize(
    "name", ["amq.xmpp.{}", r"\61mq.xmpp.{}", "AMQ.XMPP.{}", "amq.xmpp-peer.{}", "amq.{}", r"\ff"]
)
def test_brokers_own_queues_have_no_address(xmpp, alice, name):
    bob = xmpp.absent()
    tell(alice, bob, "private")
    address = at_queue(name.format(name_in(bob)))

    for stanza in (message(address, "forged"), presence(address)):
        assert condition_of(answer_to(alice, stanza)) in {
            "bad-request",
            "not-allowed",
            "item-not-found",
        }
    xmpp.await_ledger(inbox_of(bob), entered=1, waiting=1)


def test_exclusive_queue_cannot_be_taken_from(alice, amqp):
    queue = declare_queue(amqp, exclusive=True)

    assert condition_of(answer_to(alice, presence(at_queue(queue)))) == "conflict"


def test_full_queue_says_wait(alice, amqp):
    address = at_queue(queue_with(amqp, max_length=1, overflow="reject-publish"))
    tell(alice, address, "fits")

    error = answer_to(alice, message(address, "too many"))

    assert condition_of(error) == "resource-constraint"
    assert error.find("{*}error").get("type") == "wait"


def test_headers_set_priority_and_expiry_and_find_duplicates(xmpp, alice, amqp):
    jobs = queue_with(amqp, max_priority=5)
    tell(alice, at_queue(jobs), "usual", "duplicate", extra=headers({"x-dedup-id": "1"}))
    tell(alice, at_queue(jobs), "urgent", extra=headers({"priority": "5", "TTL": "3600"}))
    tell(alice, at_queue(jobs), "stale", extra=headers({"expiration": "1"}))
    xmpp.await_ledger(jobs, expired=1)

    assert [body_of(it) for it in messages(start_taking(alice, jobs))] == ["urgent", "usual"]


@pytest.mark.parametrize("name", ["priority", "persistent", "expiration", "TTL", "x-delay"])
def test_header_with_a_bad_value_is_refused_by_name(alice, jobs, name):
    error = answer_to(alice, message(at_queue(jobs), "job", extra=headers({name: "soon"})))

    assert condition_of(error) == "bad-request"
    assert name in error.findtext(".//{*}text")
