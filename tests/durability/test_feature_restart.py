"""Each feature of queues and transactions holds across a clean stop and `kill -9`."""

import time

import pytest
from pika.exceptions import NackError

from support import MIB
from support.client import (
    Consumer,
    channel_error,
    confirming_channel,
    declare_exchange,
    declare_queue,
    drain,
    get,
    queue_exists,
    texts,
    waiting_count,
)
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    browse,
    collect,
    consumer_with,
    dead_letters_to,
    declare_with,
    header,
    let_pass,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    status,
    store,
    takes_at_least,
    texts_and_reasons,
    transactional,
    x_arguments,
)
from support.waiting import wait_until

# Long enough that a busy machine stops the broker first.
LATER = 700


def outlast(milliseconds):
    """For a broker that is down, and so has no timer to wait for."""
    deadline = time.monotonic() + milliseconds / 1000
    wait_until(lambda: time.monotonic() > deadline, "the time has passed")


def test_commit_survives_whole(restart, connection, channel):
    source, dead = queue_and_dead_letters(channel)
    targets = [declare_queue(channel) for _ in range(2)]
    store(channel, source, "acknowledged", "rejected", "kept")
    tx = transactional(connection)
    tx.basic_ack(get(tx, source).tag)
    reject_next(tx, source)
    for target in targets:
        store(tx, target, "one", "two")
        publish(tx, target, "transient")
    tx.tx_commit()

    channel = restart()
    assert texts(collect(channel, dead, 1)) == ["rejected"]
    assert texts(drain(channel, source)) == ["kept"]
    assert [texts(drain(channel, target)) for target in targets] == [["one", "two"]] * 2


def test_open_transaction_leaves_nothing_even_to_a_later_commit(
    restart, connection, channel, queue
):
    store(channel, queue, "job")
    tx = transactional(connection)
    tx.basic_ack(get(tx, queue).tag)
    store(tx, queue, "undecided", *[bytes(2 * MIB)] * 5, dedup="1")
    waiting_count(tx, queue)

    tx = transactional(restart().connection)
    store(tx, queue, "retried", dedup="1")
    tx.tx_commit()
    assert texts(drain(restart(), queue)) == ["job", "retried"]


def test_group_keeps_its_order_and_its_single_owner(restart, channel):
    queue = queue_with(channel, group_max_in_flight=1)
    for name in ("a1", "a2", "b1", "a3"):
        store(channel, queue, name, group=name[0])
    Consumer(channel, queue).take(2)

    channel = restart()
    a1, b1, held_back = (get(channel, queue) for _ in range(3))
    assert (a1.text, b1.text, held_back) == ("a1", "b1", None)
    channel.basic_ack(a1.tag)
    assert texts(drain(channel, queue)) == ["a2", "a3"]


def test_duplicate_ids_of_stored_messages_survive_and_others_do_not(restart, channel, queue):
    store(channel, queue, "consumed", dedup="consumed")
    drain(channel, queue)
    store(channel, queue, "waiting", dedup="waiting")
    publish(channel, queue, "lost", dedup="transient")
    channel.close()

    for _ in range(2):
        channel = restart()
    for name in ("consumed", "waiting", "transient"):
        store(channel, queue, f"{name} again", dedup=name)
    assert texts(drain(channel, queue)) == ["waiting", "transient again"]


def test_duplicate_ids_of_a_commit_and_of_a_delayed_message_survive(restart, connection, queue):
    tx = transactional(connection)
    store(tx, queue, "committed", dedup="1")
    store(tx, queue, "delayed", dedup="2", delay=HOUR)
    tx.tx_commit()

    channel = restart()
    for name in "12":
        store(channel, queue, "repeat", dedup=name)
    await_status(channel, queue, waiting=2, duplicates=2)


def test_delivery_count_survives_and_a_restart_does_not_raise_it(restart, channel):
    queue = queue_with(channel, delivery_limit=2)
    store(channel, queue, "poison")
    for _ in range(2):
        reject_next(channel, queue, requeue=True)
    for _ in range(2):
        assert header(get(channel, queue), "x-delivery-count") == 2
        channel = restart()

    reject_next(channel, queue, requeue=True)
    await_status(channel, queue, dead_lettered=1)
    channel.close()
    assert texts_and_reasons(drain(restart(), "DLQ")) == [("poison", "delivery_limit")]


def test_message_goes_on_resting_with_its_group(restart, channel):
    queue = queue_with(channel, retry_delay=HOUR)
    for name in ("a1", "a2", "b1"):
        store(channel, queue, name, group=name[0])
    reject_next(channel, queue, requeue=True)
    channel.close()

    assert texts(drain(restart(), queue)) == ["b1"]


def test_rest_ends_on_time_and_in_place(restart, channel):
    queue = queue_with(channel, retry_delay=LATER)
    store(channel, queue, "rested", "next")
    with takes_at_least(LATER):
        reject_next(channel, queue, requeue=True)
        channel.close()

        assert texts(collect(restart(), queue, 2)) == ["rested", "next"]


def test_dead_letter_keeps_its_story_and_its_keys(restart, channel):
    exchange = declare_exchange(channel, "direct", durable=True)
    queue, dead = queue_with(channel, dead_letter_exchange=exchange), declare_queue(channel)
    channel.queue_bind(dead, exchange, "blind")
    store(channel, queue, "job", ttl=HOUR, headers={"BCC": ["blind"]})

    channel = restart()
    reject_next(channel, queue)
    before = await_message(channel, dead)
    channel = restart()
    assert vars(get(channel, dead).properties) == vars(before.properties)
    assert get(channel, queue) is None


def test_dead_letter_is_stored_only_if_persistent_and_in_a_durable_queue(restart, channel):
    dead = declare_queue(channel)
    queue = declare_queue(channel, durable=False, arguments=x_arguments(**dead_letters_to(dead)))
    publish(channel, queue, "transient", ttl=0)
    store(channel, queue, "persistent", ttl=0)
    Consumer(channel, dead).take(2)

    assert texts(drain(restart(), dead)) == ["persistent"]


def test_dead_letter_that_is_on_its_way_survives_the_deletion_of_its_queue(restart, channel):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "job")

    channel = restart()
    reject_next(channel, queue)
    channel.queue_delete(queue)
    assert texts(collect(restart(), dead, 1)) == ["job"]


def test_dead_letter_that_waits_for_room_goes_on_waiting(restart, channel):
    full = queue_with(channel, max_length=1, overflow="reject-publish")
    queue = queue_with(channel, dead_letter_strategy="at-least-once", **dead_letters_to(full))
    store(channel, full, "filler")
    store(channel, queue, "job")
    reject_next(channel, queue)
    channel.close()

    channel = restart()
    assert get(channel, queue) is None
    arrived = Consumer(channel, full).take(2)
    assert texts_and_reasons(arrived) == [("filler", None), ("job", "rejected")]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_ttls_and_delays_keep_running_while_the_broker_is_down(broker, channel, queue, ending):
    expiring, dead = queue_and_dead_letters(channel, message_ttl=LATER)
    store(channel, expiring, "queue's TTL")
    store(channel, queue, "own TTL", ttl=LATER)
    store(channel, queue, "delayed", delay=LATER)
    store(channel, queue, "still delayed", delay=HOUR)
    channel.connection.close()
    getattr(broker, ending)()
    outlast(LATER)

    with confirming_channel(broker.start().url) as channel:
        assert get(channel, expiring) is None
        assert await_message(channel, queue).text == "delayed"
        assert texts(collect(channel, dead, 1)) == ["queue's TTL"]
        await_status(channel, queue, expired=1, ready=0, waiting=1)


def test_delay_and_ttl_end_on_time_after_a_restart(restart, channel):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "timeless")
    with takes_at_least(LATER):
        store(channel, queue, "expired", ttl=LATER)
        store(channel, queue, "delayed", delay=LATER)
        channel = restart()

        assert await_message(channel, dead).text == "expired"
    assert texts(collect(channel, queue, 2)) == ["timeless", "delayed"]


def test_message_that_has_fallen_due_keeps_its_place_and_does_not_come_twice(
    restart, channel, queue
):
    store(channel, queue, "consumed", delay=1)
    collect(channel, queue, 1)
    store(channel, queue, "due", delay=1)
    await_status(channel, queue, ready=1)
    store(channel, queue, "after")
    channel.close()

    channel = restart()
    assert texts(drain(channel, queue)) == ["due", "after"]
    await_status(channel, queue, waiting=0, entered=3)


def test_purge_of_delayed_and_resting_messages_survives(restart, channel):
    queue = queue_with(channel, retry_delay=HOUR)
    store(channel, queue, "resting")
    store(channel, queue, "delayed", delay=HOUR)
    reject_next(channel, queue, requeue=True)
    channel.queue_purge(queue)

    await_status(restart(), queue, waiting=0, waiting_bytes=0, purged=2)


def test_unused_queue_still_expires_and_stays_deleted(restart, channel):
    queue = queue_with(channel, expires=2 * SOON)
    Consumer(channel, queue)

    channel = restart()
    let_pass(channel, 4 * SOON)
    assert not queue_exists(channel.connection, queue)
    # Its answer follows a sync, which covers the deletion too.
    declare_queue(channel)
    assert not queue_exists(restart().connection, queue)


@pytest.mark.parametrize("limit", [{"max_length": 2}, {"max_length_bytes": 8}], ids=str)
def test_full_queues_are_still_full(restart, channel, limit):
    dropping = queue_with(channel, **limit)
    refusing = queue_with(channel, overflow="reject-publish", **limit)
    store(channel, dropping, "aaaa", "bbbb", "cccc")
    store(channel, refusing, "aaaa", "bbbb")

    channel = restart()
    store(channel, dropping, "dddd")
    assert texts(drain(channel, dropping)) == ["cccc", "dddd"]
    with pytest.raises(NackError):
        store(channel, refusing, "cccc")


def test_priorities_survive(restart, channel):
    queue = queue_with(channel, max_priority=5)
    for text, priority in [("d", 0), ("a", 9), ("c", 1)]:
        store(channel, queue, text, priority=priority)
    get(channel, queue)

    channel = restart()
    store(channel, queue, "b", priority=5)
    assert texts(drain(channel, queue)) == list("abcd")


def test_selectors_and_browsers_read_recovered_messages(restart, broker, channel, queue):
    for number in range(5):
        store(channel, queue, str(number), headers={"number": number})

    channel = restart()
    assert consumer_with(channel, queue, selector="number = 3").next().text == "3"
    assert texts(browse(broker.url, queue)) == list("0124")


def test_counts_ids_delays_and_dead_letters_outlast_compaction(restart, broker, channel):
    queue, dead = queue_and_dead_letters(channel, delivery_limit=5)
    store(channel, queue, "dead", "returned", group="a")
    store(channel, queue, "expired", ttl=0, dedup="1")
    store(channel, queue, "delayed", delay=HOUR)
    await_status(channel, dead, ready=1)
    reject_next(channel, queue)
    reject_next(channel, queue, requeue=True)
    early_logs = list(broker.journal_dir.glob("*.log"))
    churn = queue_with(channel, max_length=1)
    store(channel, churn, *[bytes(MIB // 2)] * 40)
    wait_until(lambda: not any(path.exists() for path in early_logs), "they are compacted")

    channel = restart()
    store(channel, queue, "repeat", dedup="1")
    assert [(each.text, header(each, "x-delivery-count")) for each in drain(channel, queue)] == [
        ("returned", 1)
    ]
    assert texts_and_reasons(drain(channel, dead)) == [("expired", "expired"), ("dead", "rejected")]
    await_status(channel, queue, waiting=1, entered=4)


def test_open_transaction_outlasts_compaction(restart, broker, connection, channel, queue):
    tx = transactional(connection)
    bodies = [bytes([number]) * (MIB // 2) for number in range(12)]
    store(tx, queue, *bodies)
    waiting_count(tx, queue)
    early_logs = list(broker.journal_dir.glob("*.log"))
    store(channel, queue_with(channel, max_length=1), *[bytes(MIB // 2)] * 40)
    wait_until(lambda: not all(path.exists() for path in early_logs), "one is compacted")
    tx.tx_commit()

    assert [each.body == bodies.pop(0) for each in drain(restart(), queue)] == [True] * 12


def test_pausing_and_going_on_survive(restart, channel, queue):
    store(channel, queue, "job")
    declare_with(channel, queue, paused=True)
    born_paused = queue_with(channel, paused=True)

    channel = restart()
    assert (get(channel, queue), status(channel, born_paused)["paused"]) == (None, True)
    for each in (queue, born_paused):
        declare_with(channel, each, paused=False)
    channel = restart()
    assert (get(channel, queue).text, status(channel, born_paused)["paused"]) == ("job", False)


def test_arguments_survive(restart, channel):
    arguments = {"single_active_consumer": True, "consumer_timeout": HOUR, "dedup_max_ids": 5}
    queue = queue_with(channel, **arguments)

    channel = restart()
    declare_with(channel, queue, **arguments)
    with channel_error(403):
        Consumer(channel, queue, exclusive=True)


def test_ledger_bytes_and_age_survive(restart, channel):
    queue = queue_with(channel, max_length=4)
    store(channel, queue, "purged")
    channel.queue_purge(queue)
    store(channel, queue, "expired", ttl=0)
    await_status(channel, queue, expired=1)
    store(channel, queue, "dropped", "acknowledged", "rejected", "in flight", "waiting")
    get(channel, queue, auto_ack=True)
    reject_next(channel, queue)
    get(channel.connection.channel(), queue)
    let_pass(channel, SOON)
    channel.close()

    channel = restart()
    await_status(channel, queue, entered=7, waiting=2, waiting_bytes=16, in_flight=0, lost=0)
    await_status(channel, queue, acknowledged=1, rejected=1, expired=1, dropped=1, purged=1)
    assert status(channel, queue)["oldest-age"] >= SOON - 2


def test_clean_stop_counts_transient_messages_as_lost(broker, channel, queue):
    publish(channel, queue, "acknowledged", "in flight", "waiting")
    publish(channel, queue, "delayed", delay=HOUR)
    get(channel, queue, auto_ack=True)
    get(channel, queue)
    broker.stop(channel.connection)

    with confirming_channel(broker.start().url) as channel:
        await_status(channel, queue, entered=4, acknowledged=1, lost=3, waiting_bytes=0)


def test_crash_forgets_only_the_last_second_of_transient_traffic(broker, channel, queue):
    publish(channel, queue, *["counted"] * 3)
    let_pass(channel, 1500)
    publish(channel, queue, "perhaps")
    broker.kill()

    with confirming_channel(broker.start().url) as channel:
        assert status(channel, queue)["lost"] in {3, 4}
