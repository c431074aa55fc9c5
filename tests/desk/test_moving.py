"""Moving waiting messages to another queue."""

import threading

import pytest
import requests

from support.api import Api, path
from support.client import (
    Consumer,
    confirming_channel,
    connect,
    declare_queue,
    drain,
    get,
    texts,
    waiting_count,
)
from support.features import await_status, publish, queue_with, status, store
from support.waiting import wait_until


def move(api, queue, to, **choice):
    return api.post("queues", "/", queue, "move", to=to, **choice)


def fill(url, queue, count):
    with connect(url) as connection:
        channel = connection.channel()
        store(channel, queue, *map(str, range(count)))
        wait_until(lambda: waiting_count(channel, queue) == count, "all have arrived")


def test_all_keep_their_order_and_both_ledgers_tell_of_it(api, channel, queue, post):
    target = declare_queue(channel)
    post(queue, "a", "b", "c")

    assert move(api, queue, target, all=True)["count"] == 3

    await_status(channel, queue, waiting=0, moved=3, acknowledged=0)
    await_status(channel, target, entered=3)
    moved = drain(channel, target)
    assert texts(moved) == ["a", "b", "c"]
    assert {(each.method.routing_key, each.method.redelivered) for each in moved} == {
        (queue, False)
    }


def test_only_the_chosen_ones_go_and_no_more_than_the_limit(api, channel, queue, post):
    target = declare_queue(channel)
    for number in range(6):
        post(queue, str(number), headers={"is_odd": number % 2 == 1})

    result = move(api, queue, target, selector="is_odd", limit=2)

    assert (result["count"], result["more"]) == (2, True)
    assert texts(drain(channel, target)) == ["1", "3"]
    assert texts(drain(channel, queue)) == ["0", "2", "4", "5"]


@pytest.mark.parametrize("overflow", ["reject-publish", "drop-head"])
def test_a_full_target_takes_none_and_the_source_keeps_all_uncounted(api, channel, post, overflow):
    source = queue_with(channel, delivery_limit=0)
    target = queue_with(channel, max_length=2, overflow=overflow)
    post(source, "a", "b", "c")

    order = {"to": target, "all": True}
    response = api.send("POST", path("queues", "/", source, "move"), json=order)

    assert response.status_code == 409
    assert target in response.json()["reason"]
    await_status(channel, source, ready=3, moved=0, dead_lettered=0)
    assert (texts(drain(channel, source)), status(channel, target)["entered"]) == (list("abc"), 0)


def test_a_delivery_in_flight_stays_with_its_consumer(api, channel, queue, post):
    target = declare_queue(channel)
    post(queue, "taken", "waiting")
    taken = get(channel, queue)

    assert move(api, queue, target, all=True)["count"] == 1

    channel.basic_ack(taken.tag)
    await_status(channel, queue, acknowledged=1, moved=1)


def test_a_group_goes_on_without_a_message_that_was_parked_behind_it(api, channel, post):
    source, target = queue_with(channel, group_max_in_flight=1), declare_queue(channel)
    for body in "abc":
        post(source, body, group="account", message_id=body)
    consumer = Consumer(channel, source)
    first = consumer.next()

    assert move(api, source, target, selector="JMSMessageID = 'b'")["count"] == 1

    channel.basic_ack(first.tag)
    assert consumer.next().text == "c"


def test_a_message_may_return_to_a_queue_that_knows_its_duplicate_id(api, channel, queue):
    aside = declare_queue(channel)
    store(channel, queue, "payment", dedup="p-1")

    move(api, queue, aside, all=True)
    move(api, aside, queue, all=True)

    store(channel, queue, "repeat", dedup="p-1")
    assert texts(drain(channel, queue)) == ["payment"]


@pytest.mark.parametrize(
    ("order", "field"),
    [
        ({"all": True}, "to"),
        ({"all": True, "to": "nowhere"}, "to"),
        ({"to": "amq.x"}, "all"),
        ({"to": "amq.x", "selector": " "}, "all"),
        ({"to": "amq.x", "all": True, "ids": ["1"]}, "all"),
        ({"to": "amq.x", "ids": [1]}, "ids[0]"),
        ({"to": "amq.x", "all": True, "limit": 0}, "limit"),
        ({"to": "amq.x", "all": True, "dry_run": True}, "dry_run"),
    ],
)
def test_a_bad_order_names_its_field_and_moves_nothing(api, channel, queue, order, field):
    store(channel, queue, "stays")

    response = api.send("POST", path("queues", "/", queue, "move"), json=order)

    assert response.status_code == 400
    assert f"'{field}'" in response.json()["reason"]
    assert waiting_count(channel, queue) == 1


def test_a_backlog_of_spilled_messages_moves_within_the_memory_budget(new_broker):
    broker = new_broker(memory_budget_bytes="8MiB").start()
    with confirming_channel(broker.url) as channel:
        source, target = declare_queue(channel), declare_queue(channel)
        bodies = [f"{number:<50000}" for number in range(400)]
        publish(channel, source, *bodies)

        assert move(Api(broker), source, target, all=True)["count"] == 400

        assert texts(drain(channel, target)) == bodies


def test_a_kill_during_moves_leaves_all_messages_in_one_queue(own_broker):
    broker, api = own_broker
    count = 3000
    with confirming_channel(broker.url) as channel:
        left, right = declare_queue(channel), declare_queue(channel)
    fill(broker.url, left, count)

    def shuttle():
        try:
            while True:
                move(api, left, right, all=True)
                move(api, right, left, all=True)
        except requests.ConnectionError:
            pass

    def is_moving():
        return any(each["in_flight"] for each in Api(broker).get("ledger"))

    for _ in range(5):
        mover = threading.Thread(target=shuttle)
        mover.start()
        wait_until(is_moving, "a move is under way")
        broker.kill()
        mover.join()
        broker.start()
        ledgers = api.get("ledger")
        assert sorted(each["waiting"] for each in ledgers) == [0, count]
        assert all(each["balanced"] for each in ledgers)

    with confirming_channel(broker.url) as channel:
        [holder] = [each["name"] for each in ledgers if each["waiting"]]
        assert texts(Consumer(channel, holder).take(count)) == list(map(str, range(count)))
