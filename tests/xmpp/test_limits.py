"""Each limit says which setting it is."""

import sys

import pytest

from support import KIB, strace
from support.waiting import wait_until
from support.xmpp import BIND, SASL, condition_of, name_of
from xmpp.accounts import TOKENS, inbox_of
from xmpp.stanzas import (
    A_PING,
    answer_to,
    at_queue,
    block,
    done,
    last_word,
    message,
    numbers,
    presence,
    publish,
    pubsub,
    roster,
    set_roster,
    take,
    tell,
    text_of,
    watch,
)

STANZA_BYTES = 30_000
LONG = "x" * 1000
NEEDS_STRACE = pytest.mark.skipif(sys.platform != "linux", reason="strace needs Linux")


@pytest.fixture(scope="module")
def shared_settings():
    return TOKENS | {
        "xmpp_max_stanza_bytes": STANZA_BYTES,
        "max_nesting_depth": 8,
        "xmpp_max_backlog_bytes": "64KiB",
        "xmpp_max_account_bytes": "64KiB",
        "xmpp_max_resources": 3,
    }


def assert_names(error, condition, setting):
    assert condition_of(error) == condition
    assert setting in text_of(error)


def first_refusal(ask):
    answers = (ask(number) for number in range(200))
    return next(it for it in answers if it.get("type") == "error")


def test_stanza_size(alice, bob):
    fitting = "x" * (STANZA_BYTES - 200)
    tell(alice, bob.jid, fitting)
    assert take(bob, 1) == [fitting]

    alice.send(f"<message to='{bob.jid}'><body>{'x' * (STANZA_BYTES + 9000)}")

    assert_names(last_word(alice), "policy-violation", "xmpp_max_stanza_bytes")


def test_size_before_the_login(xmpp):
    stream = xmpp.stream()
    stream.open()
    stream.send(f"<auth xmlns='{SASL}' mechanism='PLAIN'>{'A' * 65 * KIB}")

    assert_names(last_word(stream), "policy-violation", "max_login_frame_bytes")


def test_depth(alice, bob):
    tell(alice, bob.jid, "deep", extra=7 * "<a>" + 7 * "</a>")
    assert take(bob, 1) == ["deep"]

    alice.send("<message>" + 8 * "<a>")

    assert_names(last_word(alice), "policy-violation", "max_nesting_depth")


def test_size_of_a_presence(alice):
    error = answer_to(alice, presence(content=f"<status>{'x' * 16 * KIB}</status>"))

    assert_names(error, "not-acceptable", "16384")


def test_client_that_is_too_fast_is_slowed_down_and_loses_nothing(new_xmpp):
    xmpp = new_xmpp(xmpp_max_stanzas_per_second=50)
    alice, address = xmpp.bound(), xmpp.absent()

    tell(alice, address, *numbers(60))

    assert take(xmpp.online(address), 60) == numbers(60)
    wait_until(lambda: "xmpp_max_stanzas_per_second" in xmpp.broker.stderr, "it is logged")


def test_time_to_log_in(new_xmpp):
    stream = new_xmpp(login_timeout="300ms").stream()

    assert_names(last_word(stream), "connection-timeout", "login_timeout")


@pytest.mark.parametrize("is_resumable", [False, True], ids=["account", "session"])
def test_backlog_refuses_more_until_it_is_read(xmpp, alice, is_resumable):
    bob = xmpp.resumable() if is_resumable else xmpp.bound()
    xmpp.cut(bob)
    alice.send("".join(message(bob.bare, LONG, attributes=f"id='{it}'") for it in range(100)))
    errors = alice.drain()
    accepted = 100 - len(errors)

    assert 40 < accepted < 70
    assert_names(errors[0], "resource-constraint", "xmpp_max_backlog_bytes")
    assert [it.get("id") for it in errors] == numbers(accepted, 100)

    again = xmpp.online(bob.bare)
    assert [again.message().get("id") for _ in range(accepted)] == numbers(accepted)
    xmpp.await_ledger(inbox_of(bob.bare), again, acknowledged=accepted)
    tell(alice, bob.bare, "room again")


def test_session_with_a_full_backlog_of_its_own_can_work_it_off(xmpp, alice):
    bob = xmpp.resumable()
    xmpp.cut(bob)
    alice.send(100 * message(bob.jid, LONG))
    accepted = 100 - len(alice.drain())

    again = xmpp.resume(bob)

    assert take(again, accepted) == accepted * [LONG]
    # Like any client, it asks for something before it has acknowledged all that.
    done(again.ask("get", A_PING))


@pytest.mark.parametrize(
    "add",
    [
        lambda it, number: set_roster(it, f"<item jid='{number}@example.org' name='{LONG}'/>"),
        lambda it, number: block(it, f"{number}{LONG}@example.org"),
        lambda it, number: pubsub(it, f"<create node='{it.bare}{number}{LONG[:900]}'/>"),
        lambda it, number: watch(it, f"{number}{LONG}", it.bare),
    ],
    ids=["roster", "blocklist", "nodes", "subscriptions"],
)
def test_bytes_of_an_account(alice, bob, add):
    error = first_refusal(lambda number: add(alice, number))

    assert_names(error, "resource-constraint", "xmpp_max_account_bytes")
    done(add(bob, 0))


def test_full_account_has_room_again_after_a_removal(alice):
    def add(number):
        return set_roster(alice, f"<item jid='{number:03}@example.org' name='{LONG}'/>")

    first_refusal(add)
    count = len(roster(alice))
    vcard = alice.ask("set", f"<vCard xmlns='vcard-temp'><FN>{2 * LONG}</FN></vCard>")
    assert_names(vcard, "resource-constraint", "xmpp_max_account_bytes")

    done(set_roster(alice, "<item jid='000@example.org' subscription='remove'/>"))

    done(add(count))


def test_full_account_can_still_log_in_to_make_room(xmpp):
    alice = xmpp.bound(resource="a")
    first_refusal(lambda number: block(alice, f"{number}{LONG}@example.org"))
    first_refusal(lambda number: block(alice, f"{number}.org"))
    alice.close()

    done(block(xmpp.bound(alice.bare), verb="unblock"))


def test_strangers_cannot_fill_an_account(xmpp, alice):
    def request(_):
        stranger = xmpp.bound()
        stranger.send(presence(alice.bare, "subscribe", f"<status>{LONG[:900]}</status>"))
        return next(iter(stranger.drain()), {})

    assert_names(first_refusal(request), "resource-constraint", "xmpp_max_account_bytes")
    done(set_roster(alice, f"<item jid='nurse@example.org' name='{LONG}'/>"))


def test_long_request_is_kept_without_its_content(xmpp, alice):
    address = xmpp.absent()
    alice.send(presence(address, "subscribe", f"<status>{2 * LONG}</status>"))
    alice.drain()

    [request] = xmpp.online(address).drain()

    assert (request.get("type"), list(request)) == ("subscribe", [])


def test_publishing_to_many_nodes_does_not_fill_an_account(xmpp, alice, node):
    for number in range(80):
        done(publish(alice, f"{node}/{number}/{LONG[:900]}", "1"))

    done(set_roster(xmpp.online(alice.bare), f"<item jid='nurse@example.org' name='{LONG}'/>"))


@pytest.mark.parametrize(
    "wrapper",
    [(), pytest.param(strace.slow_reads(100), marks=NEEDS_STRACE)],
    ids=["quick disk", "slow disk"],
)
def test_sessions_that_end_cannot_heap_up_an_accounts_backlog(new_xmpp, shared_settings, wrapper):
    xmpp = new_xmpp(wrapper=wrapper, **shared_settings)
    address = xmpp.absent()
    for _ in range(8):
        alice = xmpp.bound(address)
        alice.send(40 * message(alice.jid, LONG))
        alice.close()

    inbox = inbox_of(address)
    wait_until(
        lambda: [it["name"] for it in xmpp.api.get("ledger")] == [inbox], "all is handed down"
    )
    assert 40 <= xmpp.api.get("ledger", "/", inbox)["entered"] < 150


def test_stream_whose_errors_do_not_fit_ends_with_an_error_or_loses_nothing(xmpp, jobs):
    alice = xmpp.bound()
    alice.acknowledges = False
    refused = message("nobody@localhost", "")
    alice.send(1000 * refused + message(at_queue(jobs), "job") + "</stream:stream>")

    names = [name_of(it) for it in iter(alice.read, None)]

    if names[-1] != "error":
        assert names.count("message") == 1000
        xmpp.await_ledger(jobs, waiting=1)


def test_session_without_a_connection_makes_room_for_a_new_one(xmpp):
    oldest = xmpp.resumable()
    xmpp.cut(oldest)
    newer = xmpp.resumable(oldest.bare)
    xmpp.cut(newer)

    xmpp.bound(oldest.bare)
    xmpp.bound(oldest.bare)

    assert condition_of(xmpp.logged_in(oldest.bare).resume(oldest)) == "item-not-found"
    xmpp.resume(newer)


def test_resources(xmpp, alice):
    xmpp.bound(alice.bare, "second")
    xmpp.bound(alice.bare, "third")
    late = xmpp.logged_in(alice.bare)

    error = late.ask("set", f"<bind xmlns='{BIND}'/>")

    assert_names(error, "resource-constraint", "xmpp_max_resources")
    xmpp.bound(alice.bare, "third")
    alice.close()
    assert late.bind().jid
