"""A consumer gets only what those with a higher `x-priority` cannot take."""

import pytest

from support.client import send, texts, waiting_count
from support.features import consumer_with


@pytest.mark.parametrize(("low", "high"), [({}, {"priority": 1}), ({"priority": -1}, {})], ids=str)
def test_lower_consumer_gets_only_the_overflow(channel, queue, post, low, high):
    reserve = consumer_with(channel, queue, **low)
    preferred = consumer_with(channel, queue, prefetch=2, **high)
    post(queue, *"abcd")

    assert (texts(preferred.take(2)), texts(reserve.take(2))) == (["a", "b"], ["c", "d"])


def test_higher_consumer_is_preferred_again_once_it_has_room(channel, queue, post):
    reserve = consumer_with(channel, queue)
    preferred = consumer_with(channel, queue, prefetch=1, priority=5)
    post(queue, "a", "b")
    preferred.channel.basic_ack(preferred.next().tag)
    waiting_count(preferred.channel, queue)
    post(queue, "c")

    assert (reserve.next().text, preferred.next().text) == ("b", "c")


def test_equals_take_turns(channel, queue):
    reserve = consumer_with(channel, queue)
    equals = [consumer_with(channel, queue, priority=5) for _ in range(2)]
    send(channel, queue, *"abcd")

    assert sorted(texts(each.take(2)) for each in equals) == [["a", "c"], ["b", "d"]]
    assert reserve.is_starved(waiting=0)


def test_next_in_rank_takes_over_from_one_that_leaves(channel, queue):
    _, second, first = (consumer_with(channel, queue, priority=rank) for rank in (1, 2, 3))
    send(channel, queue, "job")
    first.next()
    first.channel.close()

    assert second.next().text == "job"


@pytest.mark.waybill_only
def test_lower_consumer_gets_what_the_higher_does_not_select(channel, queue, post):
    reserve = consumer_with(channel, queue)
    preferred = consumer_with(channel, queue, priority=5, selector="color = 'red'")
    for color in ("red", "blue", "red"):
        post(queue, color, headers={"color": color})

    assert (texts(preferred.take(2)), reserve.next().text) == (["red", "red"], "blue")
