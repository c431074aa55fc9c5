"""The checker of the fault test finds each planted anomaly, and nothing in what is allowed."""

import pytest

from support.faults.checker import anomalies
from support.faults.client import body_of, message_in
from support.faults.history import Attempt, Cut, Delivery, Demand, History


def sent(message, at, *, confirmed=True, **facts):
    facts = {"queue": "jobs", "publisher": "till", "connection": 1, "node": "a"} | facts
    return Attempt(message, at=at, **({"confirmed_at": at + 1} if confirmed else {}), **facts)


def came(message, at, queue="jobs", **facts):
    return Delivery(message, queue, "a", at, **facts)


def history_of(events, entered=None):
    kinds = (Attempt, Delivery, Cut, Demand)
    lists = [[event for event in events if isinstance(event, kind)] for kind in kinds]
    return History(*lists, entered={} if entered is None else {"jobs": entered})


RESENT = [sent("x", 1, confirmed=False), sent("x", 2, connection=2)]
RESENT_WITH_ID = [
    sent("x", 1, confirmed=False, is_stored_once=True),
    sent("x", 4, connection=2, is_stored_once=True),
]
IN_DOUBT = [
    sent("x", 1, confirmed=False, transaction="t"),
    sent("y", 1, confirmed=False, transaction="t", queue="other"),
]
DEMAND = Demand("after a fault", {"till"}, {"jobs"}, since=10, until=20)

PLANTED = {
    "a confirmed message never comes": ("lost", [sent("x", 1)]),
    "a message comes from nowhere": ("never_sent", [came("x", 1)]),
    "a message comes before it is sent": ("never_sent", [came("x", 1), sent("x", 2)]),
    "a message comes from another queue": (
        "never_sent",
        [sent("x", 1, confirmed=False), came("x", 2, "other")],
    ),
    "no flag the second time": ("unflagged_redelivery", [sent("x", 1), came("x", 2), came("x", 3)]),
    "no flag after a flag": (
        "unflagged_redelivery",
        [sent("x", 1), came("x", 2, is_redelivered=True), came("x", 3)],
    ),
    "three copies of two": (
        "unflagged_redelivery",
        [*RESENT, came("x", 3), came("x", 4), came("x", 5)],
    ),
    "two copies of one id": ("duplicate", [*RESENT_WITH_ID, came("x", 2), came("x", 6)]),
    "twice at QoS 2, even with the flag": (
        "duplicate",
        [
            *RESENT_WITH_ID,
            came("x", 2, is_exactly_once=True),
            came("x", 6, is_exactly_once=True, is_redelivered=True),
        ],
    ),
    "a stored acknowledgement is forgotten": (
        "back_after_acknowledgement",
        [sent("x", 1), came("x", 2, settled_at=3), came("x", 4, is_redelivered=True)],
    ),
    "one of two queues has a commit": ("half_transaction", [*IN_DOUBT, came("x", 2)]),
    "the second comes first": (
        "reordered",
        [sent("x", 1), sent("y", 2), came("y", 3), came("x", 4, is_redelivered=True)],
    ),
    "a lone node confirms": (
        "confirmed_without_majority",
        [Cut("a", 1, 9), sent("x", 2), came("x", 10)],
    ),
    "a publisher is stuck": ("no_progress", [DEMAND, sent("x", 1), came("x", 11)]),
    "a queue is stuck": ("no_progress", [DEMAND, sent("x", 11), came("x", 21)]),
}

ALLOWED = {
    "an unconfirmed message is lost": [sent("x", 1, confirmed=False)],
    "an unconfirmed message comes": [sent("x", 1, confirmed=False), came("x", 2)],
    "a flagged redelivery": [sent("x", 1), came("x", 2), came("x", 3, is_redelivered=True)],
    "two copies without an id": [*RESENT, came("x", 3), came("x", 4)],
    "a redelivery with an id": [*RESENT_WITH_ID, came("x", 2), came("x", 6, is_redelivered=True)],
    "none of a transaction": IN_DOUBT,
    "all of a transaction": [*IN_DOUBT, came("x", 2), came("y", 3, "other")],
    "another connection overtakes": [
        *[sent("x", 1), sent("y", 2, connection=2)],
        *[came("y", 3), came("x", 4)],
    ],
    "a redelivery comes after later messages": [
        *[sent("x", 1), sent("y", 2)],
        *[came("x", 3), came("y", 4), came("x", 5, is_redelivered=True)],
    ],
    "a confirm waits for the healing": [Cut("a", 1, 2.5), sent("x", 2), came("x", 4)],
    "the majority confirms": [Cut("b", 1, 9), sent("x", 2), came("x", 4)],
    "a lone node knows an id": [Cut("a", 3, 9), *RESENT_WITH_ID, came("x", 2)],
    "everybody gets on": [DEMAND, sent("x", 11), came("x", 12)],
}


@pytest.mark.parametrize(("check", "events"), PLANTED.values(), ids=PLANTED)
def test_a_planted_anomaly_is_found(check, events):
    assert list(anomalies(history_of(events))) == [check]


@pytest.mark.parametrize("events", ALLOWED.values(), ids=ALLOWED)
def test_what_is_allowed_is_no_anomaly(events):
    assert anomalies(history_of(events)) == {}


@pytest.mark.parametrize(("entered", "found"), [(0, ["miscounted"]), (1, []), (2, ["miscounted"])])
def test_the_ledger_shows_a_duplicate_that_passes_for_a_redelivery(entered, found):
    events = [*RESENT_WITH_ID, came("x", 2), came("x", 6, is_redelivered=True)]

    assert list(anomalies(history_of(events, entered))) == found


def test_a_damaged_body_is_not_taken_for_its_message():
    assert message_in(body_of("x")) == "x"
    assert message_in(body_of("x")[:-1]) != "x"
