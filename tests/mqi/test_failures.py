"""Brokers and programs that die, stall or reach their limits."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from support import MIB
from support.broker import ROOT
from support.client import confirming_channel
from support.features import await_status, let_pass, store, transactional
from support.mqi.calls import MQ, fails
from support.mqi.library import compile_program
from support.waiting import wait_until

GET, PUT = MQ.GMO_SYNCPOINT, MQ.PMO_SYNCPOINT


@pytest.fixture
def settings():
    return {}


@pytest.fixture
def broker(new_broker, settings):
    return new_broker(**settings).start()


def freeze(broker):
    broker.pause()
    os.waitpid(broker.process.pid, os.WUNTRACED)


def test_what_has_returned_survives_a_kill_and_an_open_unit_does_not(mq, connect, broker, queue):
    mq.subscribe(MQ.SO_CREATE | MQ.SO_MANAGED | MQ.SO_DURABLE, "news", SubName="s")
    mq.open_topic("news").put("published")
    queue.put_each("backed out", "taken", "in the unit", CorrelId=b"id")
    queue.get(GET)
    queue.get()
    mq.back_out()
    queue.put("transient", Persistence=MQ.PER_NOT_PERSISTENT)
    queue.put("not committed", PUT)
    queue.get(GET)
    queue.get(GET, CorrelId=b"id")
    queue.put("stored")
    broker.kill()

    for use in [mq.commit, queue.get, lambda: queue.put(b""), mq.back_out, mq.disconnect]:
        with fails(MQ.RC_CONNECTION_BROKEN):
            use()
    with fails(MQ.RC_HCONN_ERROR):
        mq.disconnect()
    broker.start()
    assert connect().open(queue.name).texts() == ["backed out", "in the unit", "stored"]
    assert connect().subscribe(MQ.SO_RESUME, SubName="s")[0].texts() == ["published"]


def test_a_get_that_has_returned_is_not_undone_by_a_kill(connect, broker, queue):
    queue.put_each("taken", "left")
    queue.get()
    broker.kill()

    broker.start()
    assert connect().open(queue.name).texts() == ["left"]


def test_a_match_without_a_wait_finds_its_message_in_a_backlog_on_disk(connect, broker, queue):
    with confirming_channel(broker.url) as confirming:
        bulk = transactional(confirming.connection)
        store(bulk, queue.name, *[bytes(500)] * 3000)
        bulk.tx_commit()
    last = queue.put("last", CorrelId=b"id")

    for options, ids in [(MQ.GMO_BROWSE_FIRST, {"CorrelId": b"id"}), (0, {"MsgId": last.MsgId})]:
        broker.kill()
        broker.start()
        assert connect().open(queue.name).get(options, **ids).text == "last"


def test_a_program_that_dies_is_backed_out(queue):
    queue.put("poison")
    program = (
        "import os; from support.mqi.calls import *; "
        f"queue = Connection().open('{queue.name}'); "
        "queue.get(MQ.GMO_SYNCPOINT); queue.put('undone', MQ.PMO_SYNCPOINT); "
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT / "tests").returncode == -9

    assert queue.get(wait=MQ.WI_UNLIMITED).md.BackoutCount == 1
    assert queue.texts() == []


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_wait_ends_with_the_broker(connect, broker, queue, in_background, end):
    waiting = in_background(connect().open(queue.name).get, wait=MQ.WI_UNLIMITED, CorrelId=b"id")
    wait_until(lambda: queue.inquire(MQ.IA_OPEN_INPUT_COUNT) == [3], "it is in its get")
    getattr(broker, end)()

    with fails(MQ.RC_CONNECTION_BROKEN):
        waiting.result()


def test_a_silent_broker_is_given_up_and_a_commit_is_then_in_doubt(
    connect, broker, queue, environment, in_background
):
    environment("MQI_URL", f"{broker.url}?heartbeat=1")
    getter, putter, flooder, committer = (connect().open(queue.name) for _ in range(4))
    committer.put("in doubt", PUT)
    freeze(broker)

    calls = [
        in_background(getter.get, wait=MQ.WI_UNLIMITED),
        in_background(putter.put, "never confirmed"),
        in_background(flooder.put, bytes(20 * MIB)),
    ]
    with fails(MQ.RC_CALL_INTERRUPTED, "may or may not"):
        committer.connection.commit()
    for call in calls:
        with fails(MQ.RC_CONNECTION_BROKEN):
            call.result()
    broker.resume()


@pytest.mark.parametrize("settings", [{"heartbeat": "1s"}])
def test_idle_and_waiting_connections_outlast_the_heartbeat(
    connect, broker, channel, queue, environment, in_background
):
    environment("MQI_URL", f"{broker.url}?heartbeat=1")
    idle = connect().open(queue.name)
    waiting = in_background(connect().open(queue.name).get, wait=MQ.WI_UNLIMITED)
    let_pass(channel, 2500)

    idle.put("still here")
    assert waiting.result().text == "still here"


def test_a_full_disk_refuses_a_put_and_allows_a_get(connect, broker, queue):
    queue.put("stored")
    queue.connection.disconnect()
    broker.kill()
    broker.settings["disk_reserve_bytes"] = "1000TiB"
    broker.start()

    queue = connect().open(queue.name)
    with fails(MQ.RC_Q_SPACE_NOT_AVAILABLE):
        queue.put("refused")
    assert queue.texts() == ["stored"]


SMALL = {"max_message_bytes": 1000, "max_transaction_entries": 2, "max_channels_per_connection": 9}


@pytest.mark.parametrize("settings", [SMALL])
def test_each_limit_has_its_reason_and_the_connection_goes_on(mq, queue):
    for size in [1001, 5_000_000]:
        with fails(MQ.RC_MSG_TOO_BIG_FOR_Q, "max_message_bytes"):
            queue.put(bytes(size))

    queue.put_each(b"", b"", options=PUT)
    with fails(MQ.RC_SYNCPOINT_LIMIT_REACHED, "max_transaction_entries"):
        queue.put(b"", PUT)
    mq.commit()
    assert queue.texts() == ["", ""]

    handles = [mq.open(queue.name, MQ.OO_OUTPUT) for _ in range(6)]
    with fails(MQ.RC_HANDLE_NOT_AVAILABLE, "max_channels_per_connection"):
        mq.open(queue.name, MQ.OO_OUTPUT)
    handles[0].close()
    for _ in range(20):
        mq.put_once(queue.name, b"")
    assert queue.depth() == 20


def test_each_message_is_moved_once_while_the_mover_and_the_broker_are_killed(
    connect, broker, channel, home
):
    program = compile_program(home, Path(__file__).with_name("mover.c"), "mqic")
    for name in ["FROM", "TO"]:
        channel.queue_declare(name, durable=True)
    texts, seeded = [str(number) for number in range(480)], random.Random(1)

    for round in range(8):
        producer = connect()
        producer.open("FROM", MQ.OO_OUTPUT).put_each(*texts[round::8], options=PUT)
        producer.disconnect()
        with subprocess.Popen([program], stdout=subprocess.PIPE) as mover:
            try:
                assert mover.stdout.read(seeded.randint(1, 30))
                if round % 2:
                    broker.kill()
                    broker.start()
                    with confirming_channel(broker.url) as watcher:
                        await_status(watcher, "FROM", waiting=0, in_flight=0)
                assert mover.poll() is None
            finally:
                mover.kill()

    assert sorted(connect().open("TO").texts(MQ.GMO_BROWSE_NEXT)) == sorted(texts)
