"""An operator finds an XA branch whose coordinator has gone, and decides in its place."""

import pytest

from support.api import Api
from support.bridge.java import JavaError
from support.bridge.jms import Jms, url_of, xa_factory
from support.bridge.xa import Branches, as_listed, leave_in_doubt
from support.cli import Waybill
from support.client import confirming_channel, drain, texts
from support.features import declare_with, store
from support.traces import await_first_log_gone, churn
from support.waiting import wait_until

XID = as_listed("payment")
XA_HEURRB, XA_HEURCOM = 6, 7


def leave_a_move_in_doubt(broker):
    with confirming_channel(broker.url) as channel:
        declare_with(channel, "orders")
        declare_with(channel, "payments")
        store(channel, "orders", "order")
    leave_in_doubt(broker, "payment", "payments", taking_from="orders")


def contents(broker):
    with confirming_channel(broker.url) as channel:
        return [texts(drain(channel, queue)) for queue in ("orders", "payments")]


def compact_and_crash(broker):
    with confirming_channel(broker.url) as channel:
        churn(channel, 4)
    await_first_log_gone(broker)
    broker.kill()
    broker.start()


@pytest.mark.parametrize(
    ("step", "state", "code", "left"),
    [
        ("commit", "committed", XA_HEURCOM, [[], ["payment"]]),
        ("rollback", "rolled_back", XA_HEURRB, [["order"], []]),
    ],
)
def test_decision_is_kept_until_the_coordinator_has_learnt_of_it(
    new_broker, step, state, code, left
):
    broker = new_broker().start()
    waybill = Waybill(broker)
    leave_a_move_in_doubt(broker)
    [branch] = waybill.json("xa")
    listed = {"xid": XID, "state": "in_doubt", "sends": 1, "acknowledges": 1, "queues": ["orders"]}
    assert listed.items() <= branch.items()
    assert contents(broker) == [[], []]

    assert XID in waybill("xa", step, XID, "--reason", "the database says so", "--yes")

    compact_and_crash(broker)
    assert contents(broker) == left
    [branch] = waybill.json("xa")
    assert (branch["state"], branch["decided_by"]) == (state, "guest")
    [record] = Api(broker).get("audit", action="xa")
    assert (record["action"], record["target"]) == (f"xa.{step}", XID)
    assert record["details"] == {"reason": "the database says so"}
    with Jms(url_of(broker), factory=xa_factory) as client:
        branches = Branches(client)
        assert branches.recover() == ["payment"]
        for decide in (branches.commit, branches.roll_back):
            with pytest.raises(JavaError, match=f"xaErrorCode:{code}"):
                decide("payment")
        branches.forget("payment")
    assert "No transaction is in doubt" in waybill("xa")


def test_branch_outlasts_compaction_and_raises_an_alert_until_it_is_decided(new_broker):
    broker = new_broker(alert_in_doubt="1s").start()
    api = Api(broker)
    leave_a_move_in_doubt(broker)
    compact_and_crash(broker)

    [alert] = wait_until(lambda: api.get("alerts")["active"], "the alert fires")
    assert alert["kind"] == "in_doubt"

    with Jms(url_of(broker), factory=xa_factory) as client:
        Branches(client).commit("payment")
    assert contents(broker) == [[], ["payment"]]
    wait_until(lambda: not api.get("alerts")["active"], "the alert ends")


def test_steps_out_of_order_are_refused_and_change_nothing(own_broker):
    broker, _ = own_broker
    waybill = Waybill(broker)
    leave_a_move_in_doubt(broker)

    assert "1.ff.ff" in waybill.fails(5, "xa", "commit", "1.ff.ff", "--yes")
    assert "in doubt" in waybill.fails(6, "xa", "forget", XID, "--yes")
    waybill("xa", "rollback", XID, "--yes")
    assert "rolled back" in waybill.fails(6, "xa", "commit", XID, "--yes")
    waybill("xa", "forget", XID, "--yes")

    assert waybill.json("xa") == []
    assert contents(broker) == [["order"], []]
