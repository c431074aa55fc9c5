"""What a full queue does."""

import pytest
from pika.exceptions import NackError
from pika.spec import Basic

from support.client import Consumer, drain, get, texts, waiting_count
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    collect,
    encoded_properties,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    texts_and_reasons,
)

waybill_only = pytest.mark.waybill_only

TWO_OF_FOUR_BYTES = pytest.mark.parametrize(
    "limit", [{"max_length": 2}, {"max_length_bytes": 10}], ids=["count", "bytes"]
)


@TWO_OF_FOUR_BYTES
def test_oldest_message_is_pushed_out(channel, post, limit):
    queue, dead = queue_and_dead_letters(channel, **limit)
    post(queue, "aaaa", "bbbb", "cccc", "dddd")

    assert texts(drain(channel, queue)) == ["cccc", "dddd"]
    assert texts_and_reasons(collect(channel, dead, 2)) == [("aaaa", "maxlen"), ("bbbb", "maxlen")]


@TWO_OF_FOUR_BYTES
def test_new_message_is_refused_until_there_is_room(channel, post, limit):
    queue, dead = queue_and_dead_letters(channel, overflow="reject-publish", **limit)
    post(queue, "aaaa", "bbbb")
    with pytest.raises(NackError):
        post(queue, "cccc")
    get(channel, queue, auto_ack=True)
    post(queue, "dddd")

    assert (texts(drain(channel, queue)), drain(channel, dead)) == (["bbbb", "dddd"], [])


def test_refused_message_may_be_dead_lettered(channel, post):
    queue, dead = queue_and_dead_letters(channel, max_length=1, overflow="reject-publish-dlx")
    post(queue, "kept")
    with pytest.raises(NackError):
        post(queue, "refused")

    assert texts_and_reasons(collect(channel, dead, 1)) == [("refused", "maxlen")]
    assert texts(drain(channel, queue)) == ["kept"]


def test_only_bodies_count_as_bytes_and_may_fill_the_limit_exactly(channel, post):
    queue = queue_with(channel, max_length_bytes=4, overflow="reject-publish")
    post(queue, "aa", "bb", "", headers={"padding": "x" * 100})

    assert waiting_count(channel, queue) == 3


def test_large_message_pushes_out_as_many_as_it_must(channel, post):
    queue = queue_with(channel, max_length=10, max_length_bytes=5)
    post(queue, *"abcd", "long")

    assert texts(drain(channel, queue)) == ["d", "long"]


def test_message_above_the_limit_pushes_out_everything_and_itself(channel, post):
    queue, dead = queue_and_dead_letters(channel, max_length_bytes=5)
    post(queue, "a", "too long")

    assert texts(collect(channel, dead, 2)) == ["a", "too long"]


def test_limit_of_zero_still_serves_a_ready_consumer(channel, post):
    queue = queue_with(channel, max_length=0)
    post(queue, "dropped")
    consumer = Consumer(channel, queue)
    post(queue, "delivered")

    assert consumer.next().text == "delivered"


@pytest.mark.parametrize(("overflow", "kept"), [("drop-head", "bc"), ("reject-publish", "abc")])
def test_message_in_flight_counts_only_once_it_is_back(channel, post, overflow, kept):
    queue = queue_with(channel, max_length=2, overflow=overflow)
    post(queue, "a")
    held = get(channel, queue)
    post(queue, "b", "c")
    channel.basic_reject(held.tag, requeue=True)

    assert texts(drain(channel, queue)) == list(kept)


def test_head_of_a_priority_queue_is_its_most_urgent_message(channel, post):
    queue = queue_with(channel, max_length=2, max_priority=5)
    for priority in (1, 5, 3):
        post(queue, str(priority), priority=priority)

    assert texts(drain(channel, queue)) == ["3", "1"]


def test_other_queues_take_what_one_refuses(channel, queue, post):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    with pytest.raises(NackError):
        post(full, "shared", headers={"CC": [queue]})

    assert texts(collect(channel, queue, 1)) == ["shared"]


def test_refused_mandatory_message_is_only_nacked_in_confirm_mode(raw, channel):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    raw.select_confirms()
    raw.publish(full, b"refused", mandatory=True)

    assert raw.expect(Basic.Nack).delivery_tag == 1


def test_confirm_of_a_later_message_does_not_cover_a_refused_one(raw, channel, queue):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    raw.select_confirms()
    for target in [queue, full] * 50:
        raw.publish(target, b"job", properties=encoded_properties(delivery_mode=2))
    answers = {}
    while len(answers) < 100:
        answer = raw.read_method()
        for tag in range(1 if answer.multiple else answer.delivery_tag, answer.delivery_tag + 1):
            answers.setdefault(tag, type(answer))

    assert [answers[tag] for tag in range(1, 101)] == [Basic.Ack, Basic.Nack] * 50


@waybill_only
def test_without_confirms_a_mandatory_message_returns_if_no_queue_took_it(raw, channel, queue):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    raw.publish(full, b"not mandatory")
    copied = encoded_properties(headers={"CC": [queue]})
    raw.publish(full, b"taken elsewhere", properties=copied, mandatory=True)
    raw.publish(full, b"returned", mandatory=True)

    raw.expect(Basic.Return)
    assert raw.read_content().body == b"returned"


@waybill_only
def test_delayed_and_resting_messages_count(channel, post):
    queue = queue_with(channel, max_length=2, overflow="reject-publish", retry_delay=HOUR)
    post(queue, "delayed", delay=HOUR)
    post(queue, "resting")
    reject_next(channel, queue, requeue=True)

    with pytest.raises(NackError):
        post(queue, "refused")


@waybill_only
def test_delayed_message_pushes_out_the_head_only_once_it_is_due(channel, post):
    queue, dead = queue_and_dead_letters(channel, max_length=1)
    post(queue, "head")
    post(queue, *"abc", delay=HOUR)
    await_status(channel, queue, waiting=4, dead_lettered=0)
    post(queue, "due", delay=SOON)

    assert texts_and_reasons(collect(channel, dead, 1)) == [("head", "maxlen")]
    assert texts(drain(channel, queue)) == ["due"]


@waybill_only
def test_full_queue_takes_its_own_message_when_it_falls_due(channel, post):
    queue = queue_with(channel, max_length=1, overflow="reject-publish")
    post(queue, "job", delay=SOON)

    assert await_message(channel, queue).text == "job"
