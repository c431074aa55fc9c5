"""A group's messages go to one consumer at a time and in order. Here `a2` is the second of `a`."""

import random
from collections import defaultdict

import pytest

from support.client import (
    Consumer,
    Message,
    drain,
    get,
    texts,
    texts_and_redelivered,
    waiting_count,
)
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    consumer_with,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    takes_at_least,
    transactional,
)
from support.waiting import wait_until

pytestmark = pytest.mark.waybill_only


@pytest.fixture
def post_grouped(post):
    def post_grouped(queue, names, **options):
        for name in names.split():
            post(queue, name, group=name[0], **options)

    return post_grouped


@pytest.fixture
def owner(connection):
    """Another channel, whose gets make it the owner of groups."""
    return connection.channel()


def test_group_stays_with_the_consumer_that_holds_some_of_it(channel, queue, post_grouped):
    consumers = [consumer_with(channel, queue) for _ in range(2)]
    post_grouped(queue, "a1 b1 b2 b3 a2 a3")

    assert sorted(texts(each.take(3)) for each in consumers) == [
        ["a1", "a2", "a3"],
        ["b1", "b2", "b3"],
    ]


def test_other_groups_and_plain_messages_go_past_one_that_is_held_up(channel, queue, post):
    stuck = consumer_with(channel, queue, prefetch=1)
    post(queue, *["stuck"] * 50, group="a")
    stuck.next()
    post(queue, "other", group="b")
    post(queue, "plain")

    free = consumer_with(channel, queue)
    assert texts(free.take(2)) == ["other", "plain"]
    assert free.is_starved(waiting=49)


def test_owner_gets_more_of_its_group_as_it_acknowledges(channel, queue, post_grouped):
    post_grouped(queue, "a1 a2 a3 a4")
    first = consumer_with(channel, queue, prefetch=2)
    a1, _ = first.take(2)
    second = consumer_with(channel, queue)
    first.channel.basic_ack(a1.tag)

    assert first.next().text == "a3"
    assert second.is_starved(waiting=1)


def test_any_consumer_may_go_on_once_the_owner_holds_none(channel, owner, queue, post_grouped):
    post_grouped(queue, "a1 a2 a3")
    a1, a2 = get(owner, queue), get(owner, queue)
    heir = consumer_with(channel, queue)
    owner.basic_ack(a2.tag)
    assert waiting_count(owner, queue) == 1
    assert heir.is_starved(waiting=1)

    owner.basic_ack(a1.tag)
    assert heir.next().text == "a3"


def test_gets_of_one_channel_count_as_one_consumer(channel, owner, queue, post_grouped):
    post_grouped(queue, "a1 a2 b1 a3")
    assert get(owner, queue).text == "a1"

    assert texts(drain(channel, queue)) == ["b1"]
    assert texts([get(owner, queue), get(owner, queue)]) == ["a2", "a3"]


def test_consumers_of_one_channel_do_not_share_a_group(channel, queue, post_grouped):
    post_grouped(queue, "a1")
    first = Consumer(channel, queue)
    first.next()
    second = Consumer(channel, queue)
    post_grouped(queue, "a2 a3")

    assert texts(first.take(2)) == ["a2", "a3"]
    assert second.is_starved(waiting=0)


def test_order_holds_when_the_owner_dies(raw, channel, queue, post_grouped):
    post_grouped(queue, "a1 a2 a3 a4")
    raw.consume(queue, prefetch=2)
    assert [raw.read_delivery()[1] for _ in range(2)] == [b"a1", b"a2"]
    heir = consumer_with(channel, queue)
    raw.hang_up()

    expected = [("a1", True), ("a2", True), ("a3", False), ("a4", False)]
    assert texts_and_redelivered(heir.take(4)) == expected


def test_cancelled_owner_keeps_its_group_until_it_settles(channel, queue, post_grouped):
    post_grouped(queue, "a1 a2")
    leaving = consumer_with(channel, queue, prefetch=1)
    a1 = leaving.next()
    leaving.channel.basic_cancel(leaving.tag)
    heir = consumer_with(channel, queue)
    assert heir.is_starved(waiting=1)

    leaving.channel.basic_ack(a1.tag)
    assert heir.next().text == "a2"


def test_returned_message_goes_back_into_its_place(channel, owner, queue, post_grouped):
    post_grouped(queue, "a1 a2 a3")
    a1, _ = get(owner, queue), get(owner, queue)
    owner.basic_reject(a1.tag, requeue=True)
    assert waiting_count(owner, queue) == 2

    assert get(channel, queue) is None
    assert texts([get(owner, queue), get(owner, queue)]) == ["a1", "a3"]


@pytest.mark.parametrize("limit", [1, 2])
def test_messages_in_flight_are_limited_for_each_group(channel, post_grouped, limit):
    queue = queue_with(channel, group_max_in_flight=limit)
    post_grouped(queue, "a1 a2 a3 b1")
    consumer = Consumer(channel, queue)
    held = consumer.take(limit + 1)
    assert texts(held) == [*["a1", "a2"][:limit], "b1"]
    assert consumer.is_starved(waiting=3 - limit)

    channel.basic_ack(held[0].tag)
    assert consumer.next().text == f"a{limit + 1}"


def test_one_in_flight_keeps_the_order_across_rejects_and_rests(channel, post_grouped):
    queue = queue_with(channel, group_max_in_flight=1, retry_delay=SOON)
    post_grouped(queue, "a1 a2")
    consumer = Consumer(channel, queue)
    with takes_at_least(SOON):
        channel.basic_reject(consumer.next().tag, requeue=True)
        again = consumer.next()
    channel.basic_ack(again.tag)

    assert texts([again, consumer.next()]) == ["a1", "a2"]


def test_group_rests_with_its_message_while_others_go_on(channel, post_grouped):
    queue = queue_with(channel, retry_delay=HOUR)
    post_grouped(queue, "a1 a2 b1")
    reject_next(channel, queue, requeue=True)
    post_grouped(queue, "a3 b2")

    assert texts(drain(channel, queue)) == ["b1", "b2"]


@pytest.mark.parametrize("requeue", [False, True], ids=["rejected", "delivery-limit"])
def test_dead_letter_frees_its_group_and_keeps_its_id(channel, owner, post_grouped, requeue):
    queue, dead = queue_and_dead_letters(channel, group_max_in_flight=1, delivery_limit=0)
    post_grouped(queue, "a1 a2")
    for _ in range(2):
        reject_next(owner, queue, requeue=requeue)
    wait_until(lambda: waiting_count(channel, dead) == 2, "both are dead")

    assert get(owner, dead).text == "a1"
    assert get(channel, dead) is None


def test_held_back_message_expires_on_time(channel, owner, post_grouped):
    queue, dead = queue_and_dead_letters(channel)
    post_grouped(queue, "a1")
    a1 = get(owner, queue)
    heir = consumer_with(channel, queue)
    post_grouped(queue, "a2", ttl=SOON)
    post_grouped(queue, "a3")
    assert await_message(channel, dead).text == "a2"

    owner.basic_ack(a1.tag)
    assert heir.next().text == "a3"


def test_resting_message_that_expires_frees_its_group(channel, post_grouped):
    queue = queue_with(channel, group_max_in_flight=1, retry_delay=HOUR)
    consumer = Consumer(channel, queue)
    post_grouped(queue, "a1", ttl=4 * SOON)
    post_grouped(queue, "a2")
    channel.basic_reject(consumer.next().tag, requeue=True)

    assert consumer.next().text == "a2"


def test_purge_takes_held_back_messages_and_leaves_the_owner(channel, owner, queue, post_grouped):
    post_grouped(queue, "a1 a2 a3")
    a1 = get(owner, queue)
    heir = consumer_with(channel, queue)
    assert channel.queue_purge(queue).method.message_count == 2
    post_grouped(queue, "a4")
    assert heir.is_starved(waiting=1)

    owner.basic_ack(a1.tag)
    assert heir.next().text == "a4"


def test_purge_frees_a_resting_group(channel, post_grouped):
    queue = queue_with(channel, retry_delay=HOUR)
    post_grouped(queue, "a1 a2")
    reject_next(channel, queue, requeue=True)
    channel.queue_purge(queue)
    post_grouped(queue, "a3")

    assert texts(drain(channel, queue)) == ["a3"]


def test_resting_message_that_is_pushed_out_frees_its_group(channel, post_grouped):
    queue, dead = queue_and_dead_letters(channel, retry_delay=HOUR, max_length=0)
    consumer = Consumer(channel, queue)
    post_grouped(queue, "a1")
    channel.basic_reject(consumer.next().tag, requeue=True)
    assert await_message(channel, dead).text == "a1"
    post_grouped(queue, "a2")

    assert consumer.next().text == "a2"


def test_held_back_messages_are_pushed_out_of_a_full_queue(channel, owner, post_grouped):
    queue, dead = queue_and_dead_letters(channel, max_length=2)
    post_grouped(queue, "a1")
    a1 = get(owner, queue)
    heir = consumer_with(channel, queue)
    post_grouped(queue, "a2 a3 a4")
    assert await_message(channel, dead).text == "a2"

    owner.basic_ack(a1.tag)
    assert texts(heir.take(2)) == ["a3", "a4"]


def test_transaction_holds_a_group_until_the_commit(connection, channel, queue, post_grouped):
    post_grouped(queue, "a1 a2")
    tx = transactional(connection)
    a1 = get(tx, queue)
    heir = consumer_with(channel, queue)
    tx.basic_ack(a1.tag)
    tx.tx_rollback()
    tx.basic_ack(a1.tag)
    assert waiting_count(tx, queue) == 1
    assert heir.is_starved(waiting=1)

    tx.tx_commit()
    assert heir.next().text == "a2"


def test_group_outranks_priority(channel, post, post_grouped):
    queue = queue_with(channel, max_priority=9)
    post_grouped(queue, "a1", priority=2)
    post_grouped(queue, "a2", priority=9)
    post(queue, "plain", priority=1)

    assert texts(drain(channel, queue)) == ["plain", "a1", "a2"]


def test_group_outranks_consumer_priority(channel, queue, post_grouped):
    lowly = consumer_with(channel, queue)
    post_grouped(queue, "a1")
    lowly.next()
    preferred = consumer_with(channel, queue, priority=9)
    post_grouped(queue, "a2 b1")

    assert (lowly.next().text, preferred.next().text) == ("a2", "b1")


def test_selector_can_pick_only_the_first_of_a_group(channel, queue, post_grouped):
    post_grouped(queue, "a1", headers={"color": "red"})
    post_grouped(queue, "a2 b1", headers={"color": "blue"})
    blue = consumer_with(channel, queue, selector="color = 'blue'")
    assert blue.next().text == "b1"
    assert blue.is_starved(waiting=2)

    assert get(channel, queue, auto_ack=True).text == "a1"
    assert blue.next().text == "a2"


def test_selector_goes_on_in_a_group_whose_first_has_expired(channel, queue, post_grouped):
    blue = consumer_with(channel, queue, selector="color = 'blue'")
    with takes_at_least(SOON):
        post_grouped(queue, "a1", headers={"color": "red"}, ttl=SOON)
        post_grouped(queue, "a2", headers={"color": "blue"})

        assert blue.next().text == "a2"


def test_delayed_message_takes_its_place_when_it_falls_due(channel, queue, post_grouped):
    post_grouped(queue, "a1", delay=HOUR)
    post_grouped(queue, "a2")
    post_grouped(queue, "a3", delay=SOON)
    assert consumer_with(channel, queue, prefetch=1).next().text == "a2"

    await_status(channel, queue, ready=1)
    assert get(channel, queue) is None


def test_each_group_stays_with_one_consumer_that_does_not_acknowledge(channel, queue, post):
    seen = defaultdict(list)

    def record(_channel, method, _properties, body):
        seen[body].append(method.consumer_tag)

    for _ in range(3):
        channel.basic_consume(queue, record, auto_ack=True)
    for group in [str(number) for number in range(40)] * 3:
        post(queue, group, group=group)
    wait_until(
        lambda: sum(map(len, seen.values())) == 120,
        "all have arrived",
        pause=channel.connection.process_data_events,
    )

    assert all(len(set(tags)) == 1 for tags in seen.values())
    assert len({tags[0] for tags in seen.values()}) > 1


@pytest.mark.parametrize("name", ["x-group-id", "JMSXGroupID"])
@pytest.mark.parametrize("value", ["key", b"\xff\x00", 7, "k" * 1000], ids=lambda v: repr(v)[:9])
def test_group_id_is_a_string_bytes_or_an_integer(channel, owner, queue, name, value):
    publish(channel, queue, "first", headers={name: value})
    publish(channel, queue, "second", group=value)

    assert get(owner, queue).properties.headers == {name: value}
    assert get(channel, queue) is None


def test_null_group_id_is_no_group(channel, owner, queue):
    publish(channel, queue, "first", "second", headers={"x-group-id": None})

    assert texts([get(owner, queue), get(channel, queue)]) == ["first", "second"]


def test_order_holds_among_workers_that_reject_and_leave_at_random(connection, channel, post):
    chance = random.Random(0)
    queue = queue_with(channel, group_max_in_flight=1, retry_delay=1, retry_max_delay=4)
    sent = [f"{chance.choice('abcdefg')}{number}" for number in range(200)]
    for name in sent:
        post(queue, name, group=name[0])
    held, done = [], []

    def hire():
        worker = connection.channel()
        worker.basic_qos(prefetch_count=2)
        worker.basic_consume(queue, lambda *each: held.append((each[0], Message(*each[1:]))))

    for _ in range(3):
        hire()
    while len(done) < len(sent):
        wait_until(lambda: held, "a message arrives", pause=connection.process_data_events)
        assert len({message.text[0] for _, message in held}) == len(held)
        worker, message = held.pop(chance.randrange(len(held)))
        if (luck := chance.random()) < 0.05:
            held[:] = [each for each in held if each[0] is not worker]
            worker.close()
            hire()
        elif luck < 0.3:
            worker.basic_reject(message.tag, requeue=True)
        else:
            worker.basic_ack(message.tag)
            done.append(message.text)

    assert sorted(done, key=lambda name: name[0]) == sorted(sent, key=lambda name: name[0])
