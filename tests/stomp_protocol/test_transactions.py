"""BEGIN, COMMIT and ABORT."""

import pytest

from support.client import drain, texts, waiting_count
from support.features import await_status, declare_with, status
from support.stomp import RefusedError


def test_transactions_of_one_connection_are_decided_one_by_one(connect, version, jobs):
    client = connect(version)
    client.subscribe(jobs)
    for name in ["early", "aborted", "late"]:
        client.send(jobs, name, transaction=client.begin(name))
    assert client.received_so_far() == []
    client.commit("late")
    client.abort("aborted")
    client.commit("early")
    client.commit(client.begin("aborted"))
    assert client.received_so_far(2) == ["late", "early"]


@pytest.mark.parametrize("mode", ["client", "client-individual"])
def test_aborted_ack_can_be_given_again(connect, version, channel, name, jobs, mode):
    client = connect(version)
    client.subscribe(jobs, mode)
    client.send(jobs, "transfer")
    message = client.receive()
    client.ack(message, client.begin("first"))
    client.abort("first")
    client.ack(message, client.begin("second"))
    assert status(channel, name)["in-flight"] == 1
    client.commit("second")
    assert status(channel, name)["acknowledged"] == 1


def test_nack_takes_effect_at_the_commit(client, jobs):
    client.subscribe(jobs, "client")
    client.send(jobs, "again")
    client.nack(client.receive(), client.begin("t"))
    assert client.received_so_far() == []
    client.commit("t")
    assert client.received_so_far(1) == ["again"]


@pytest.mark.parametrize(("decision", "left"), [("commit", []), ("abort", ["held"])])
def test_transaction_outlasts_a_subscription(client, channel, name, jobs, decision, left):
    subscription = client.subscribe(jobs, "client")
    client.send(jobs, "held")
    client.ack(client.receive(), client.begin("t"))
    client.unsubscribe(subscription)
    getattr(client, decision)("t")
    assert texts(drain(channel, name)) == left


@pytest.mark.parametrize("ending", ["disconnect", "vanish"])
def test_leaving_aborts(client, channel, name, jobs, ending):
    client.subscribe(jobs, "client")
    client.send(jobs, "request")
    client.ack(client.receive(), client.begin("t"))
    client.send(f"{jobs}-done", "result", transaction="t")
    getattr(client, ending)()
    await_status(channel, name, ready=1)
    assert waiting_count(channel, f"{name}-done") == 0


def test_commit_fails_whole_if_one_queue_is_full(client, channel, name, jobs):
    declare_with(channel, f"{name}-full", max_length=0, overflow="reject-publish")
    client.send(jobs, "debit", transaction=client.begin("t"))
    client.send(f"{jobs}-full", "credit", transaction="t")
    with pytest.raises(RefusedError, match="rolled back"):
        client.commit("t")
    assert waiting_count(channel, name) == 0


def test_send_to_a_missing_queue_is_refused_before_the_commit(client, name):
    with pytest.raises(RefusedError, match="no queue"):
        client.send(f"/amq/queue/{name}", "credit", transaction=client.begin())


def test_commit_fails_whole_if_a_queue_that_must_exist_has_been_deleted(
    client, channel, name, jobs
):
    declare_with(channel, f"{name}-gone")
    client.subscribe(f"{jobs}-requests", "client")
    client.send(f"{jobs}-requests", "transfer")
    client.ack(client.receive(), client.begin("t"))
    client.send(jobs, "debit", transaction="t")
    client.send(f"/amq/queue/{name}-gone", "credit", transaction="t")
    channel.queue_delete(f"{name}-gone")
    with pytest.raises(RefusedError, match=f"no queue '{name}-gone'"):
        client.commit("t")
    assert waiting_count(channel, name) == 0
    assert texts(drain(channel, f"{name}-requests")) == ["transfer"]


def test_commit_makes_a_queue_again_that_has_been_deleted(client, channel, name, jobs):
    client.send(jobs, "credit", transaction=client.begin("t"))
    channel.queue_delete(name)
    client.commit("t")
    assert texts(drain(channel, name)) == ["credit"]


def test_transaction_can_send_to_another_connections_exclusive_queue(client, channel, name):
    channel.queue_declare(name, exclusive=True)
    client.send(f"/amq/queue/{name}", "answer", transaction=client.begin("t"))
    client.commit("t")
    assert texts(drain(channel, name)) == ["answer"]
