"""How long a trace lasts: through restarts and compaction, and within `history_bytes`."""

import pytest

from support import KIB, MIB
from support.api import Api
from support.client import confirming_channel, connect, declare_queue, get, waiting_count
from support.features import publish, queue_with, store
from support.traces import await_first_log_gone, churn, files, only, story, traced
from support.waiting import wait_until


@pytest.mark.parametrize("crash", [False, True], ids=["stopped", "killed"])
def test_restart(broker, api, crash):
    connection = connect(broker.url)
    channel = connection.channel()
    channel.confirm_delivery()
    queue = queue_with(channel, trace=True)
    store(channel, queue, "taken", message_id="stored")
    publish(channel, queue, "fleeting", message_id="transient")
    get(channel, queue)
    assert only(api, "stored")["state"] == "in flight"
    broker.kill() if crash else broker.stop(connection)

    api = Api(broker.start())
    returned = "" if crash else "requeued "
    assert story(api, "stored") == (f"published routed delivered {returned}restart", "waiting")
    assert story(api, "transient") == ("published routed restart", "lost")
    assert ("after a crash" in only(api, "stored")["events"][-1]["text"]) == crash


def test_finished_and_compacted_messages_keep_their_story(broker, channel, queue):
    store(channel, queue, "done", message_id="finished")
    store(channel, queue, "forgotten", message_id="waiting")
    store(channel, declare_queue(channel), bytes(3 * MIB), message_id="large")
    get(channel, queue, auto_ack=True)
    churn(channel, 4)
    await_first_log_gone(broker)
    broker.kill()

    api = Api(broker.start())
    assert story(api, "finished") == ("published routed delivered", "acknowledged")
    for waiting in ("waiting", "large"):
        assert story(api, waiting) == ("published routed restart", "waiting")


def test_history_keeps_within_its_setting_and_a_waiting_message_outlives_it(new_broker):
    broker = new_broker(history_bytes="4608KiB").start()
    api = Api(broker)
    began = api.get("trace", "/", "x")["history"]["since"]
    with confirming_channel(broker.url) as channel:
        queue = declare_queue(channel)
        store(channel, queue, "done", message_id="finished")
        store(channel, queue, "forgotten", message_id="old")
        get(channel, queue, auto_ack=True)
        churn(channel, 2)
        # Compacted after the later logs, it might find room beside the last of them.
        await_first_log_gone(broker)
        churn(channel, 7)
        wait_until(lambda: traced(api, "finished") == [], "the oldest history has gone")
        wait_until(lambda: len(files(broker, "log")) == 1, "the other logs have gone")

        assert 0 < sum(path.stat().st_size for path in files(broker, "history")) <= 4608 * KIB
        assert api.get("trace", "/", "x")["history"]["since"] > began
        assert story(api, "old") == ("routed", "waiting")
        channel.basic_ack(get(channel, queue).tag)
        waiting_count(channel, queue)
        assert only(api, "old")["state"] == "acknowledged"


def test_turning_it_off_removes_the_files_and_still_finds_what_is_waiting(broker, channel):
    churn(channel, 2)
    wait_until(lambda: files(broker, "history"), "there is history")
    broker.kill()
    broker.settings["history_bytes"] = 0
    api = Api(broker.start())
    assert files(broker, "history") == []

    with confirming_channel(broker.url) as channel:
        queue = declare_queue(channel)
        store(channel, queue, "job", message_id="one")
        assert api.get("trace", "/", "one")["history"] == {
            "enabled": False,
            "since": None,
            "problems": [],
        }
        assert story(api, "one") == ("routed", "waiting")
        get(channel, queue)
        assert only(api, "one")["state"] == "in flight"


def test_message_that_ended_while_it_was_off_sees_no_later_restart(new_broker):
    broker = new_broker(history_bytes=0).start()
    with confirming_channel(broker.url) as channel:
        queue = declare_queue(channel)
        store(channel, queue, "job", message_id="one")
        channel.basic_ack(get(channel, queue).tag)
    broker.kill()
    del broker.settings["history_bytes"]

    assert story(Api(broker.start()), "one") == ("routed acknowledged", "acknowledged")


@pytest.mark.parametrize("harm", ["flipped", "cut", "removed"])
def test_harmed_history_is_reported_and_stops_nothing(broker, api, channel, queue, harm):
    churn(channel, 2)
    await_first_log_gone(broker)
    store(channel, queue, "job", message_id="recent")
    victim = files(broker, "history")[0]
    if harm == "removed":
        victim.unlink()
    else:
        stored = bytearray(victim.read_bytes())
        stored[4200] ^= 1
        victim.write_bytes(stored if harm == "flipped" else stored[:5000])

    [problem] = api.get("trace", "/", "recent")["history"]["problems"]
    assert victim.name in problem
    broker.kill()
    assert broker.check().returncode == 0
    assert story(Api(broker.start()), "recent") == ("published routed restart", "waiting")
