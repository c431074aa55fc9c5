"""A browser gets copies, and changes nothing."""

import pytest
from pika.spec import Basic

from support import KIB
from support.client import (
    Consumer,
    channel_error,
    declare_queue,
    drain,
    get,
    queue_exists,
    send,
    texts,
    texts_and_redelivered,
    waiting_count,
)
from support.features import (
    HOUR,
    await_status,
    browse,
    consumer_with,
    deaths,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    status,
)

pytestmark = pytest.mark.waybill_only


def start_browsing(raw, queue):
    consume = Basic.Consume(
        queue=queue, consumer_tag="b", no_ack=True, arguments={"x-browse": True}
    )
    raw.call(consume, Basic.ConsumeOk)


def test_browsing_changes_no_flag_count_or_order(url, channel, post):
    queue = queue_with(channel, delivery_limit=0)
    post(queue, *"abc")
    untouched = [(text, False) for text in "abc"]

    assert [texts_and_redelivered(browse(url, queue)) for _ in range(2)] == [untouched] * 2
    await_status(channel, queue, ready=3, acknowledged=0)
    assert texts_and_redelivered(drain(channel, queue)) == untouched


def test_empty_queue_ends_the_browser_at_once_and_frees_its_tag(raw, queue):
    for _ in range(2):
        start_browsing(raw, queue)

        assert raw.read_method() == Basic.Cancel("b", nowait=True)


def test_browser_sees_resting_and_held_back_but_not_delayed_or_delivered(url, channel, post):
    queue = queue_with(channel, retry_delay=HOUR, group_max_in_flight=1)
    post(queue, "resting")
    post(queue, "in flight", "held back", group="a")
    post(queue, "delayed", delay=HOUR)
    reject_next(channel, queue, requeue=True)
    get(channel, queue)
    assert get(channel, queue) is None

    assert texts(browse(url, queue)) == ["resting", "held back"]


def test_browser_sees_every_priority(url, channel, post):
    queue = queue_with(channel, max_priority=5)
    for priority in (1, 5, 0):
        post(queue, str(priority), priority=priority)

    assert sorted(texts(browse(url, queue))) == ["0", "1", "5"]


def test_browser_may_have_a_selector_that_looks_into_groups(url, queue, post):
    for number in range(6):
        post(queue, str(number), group="a", headers={"number": number})

    assert texts(browse(url, queue, selector="number > 3")) == ["4", "5"]


def test_browser_sees_a_dead_letters_story(url, channel, post):
    queue, dead = queue_and_dead_letters(channel)
    post(queue, "job", ttl=0)
    await_status(channel, dead, ready=1)

    assert [deaths(each) for each in browse(url, dead)] == [[(queue, "expired", 1)]]


def test_paused_queue_can_be_browsed(url, channel, post):
    queue = queue_with(channel, paused=True)
    post(queue, "job")

    assert texts(browse(url, queue)) == ["job"]


def test_browser_does_not_count_as_a_consumer(url, connection, channel):
    auto_delete = declare_queue(channel, auto_delete=True)
    exclusive, single = declare_queue(channel), queue_with(channel, single_active_consumer=True)
    channel.basic_qos(prefetch_count=1)
    Consumer(channel, exclusive, exclusive=True)
    Consumer(channel, single)
    for queue in (auto_delete, exclusive, single):
        send(channel, queue, "first", "second")

        assert browse(url, queue)[-1].text == "second"
    assert queue_exists(connection, auto_delete)


def test_slow_browser_sees_neither_newcomers_nor_what_has_left(raw, channel, queue):
    # More than the sockets hold, so that the browser is still under way.
    count = 100
    send(channel, queue, *[bytes(512 * KIB)] * count)
    start_browsing(raw, queue)
    assert status(channel, queue)["consumers"] == 0
    channel.queue_purge(queue)
    send(channel, queue, "newcomer")

    sizes = []
    while isinstance(raw.read_method(), Basic.Deliver):
        sizes.append(len(raw.read_content().body))
    assert len(sizes) < count
    assert set(sizes) <= {512 * KIB}


def test_browser_must_not_acknowledge(channel, queue):
    with channel_error(406, "x-browse"):
        consumer_with(channel, queue, browse=True)


def test_browse_false_is_an_ordinary_consumer(channel, queue):
    send(channel, queue, "job")
    consumer_with(channel, queue, browse=False).next()

    assert waiting_count(channel, queue) == 0
