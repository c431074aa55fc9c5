"""Short words for reading a trace, and for making history."""

from support import KIB
from support.client import declare_queue, get
from support.features import store
from support.waiting import wait_until


def traced(api, identifier):
    return api.get("trace", "/", identifier)["messages"]


def only(api, identifier):
    [message] = traced(api, identifier)
    return message


def kinds(message):
    return [event["kind"] for event in message["events"]]


def story(api, identifier):
    """The kinds of its events, and its state."""
    message = only(api, identifier)
    return " ".join(kinds(message)), message["state"]


def event(message, kind):
    return next(each for each in message["events"] if each["kind"] == kind)


def churn(channel, mebibytes):
    queue = declare_queue(channel)
    for _ in range(2 * mebibytes):
        store(channel, queue, bytes(512 * KIB))
        get(channel, queue, auto_ack=True)


def files(broker, kind):
    return sorted(broker.journal_dir.glob(f"*.{kind}"))


def await_first_log_gone(broker):
    wait_until(lambda: files(broker, "log")[0].stem != "0000000001", "the first log has gone")
