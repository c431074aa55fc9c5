"""Dead-letter exchanges, `x-death`, cycles, and the queue `DLQ`."""

import time

import pytest
from pika.spec import Basic, Queue

from support import MIB, wire
from support.client import (
    Consumer,
    bound_queue,
    confirming_channel,
    declare_exchange,
    declare_queue,
    drain,
    get,
    queue_exists,
    send,
    texts,
    texts_and_redelivered,
    unique,
)
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    collect,
    dead_letters_to,
    deaths,
    declare_with,
    header,
    let_pass,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    texts_and_reasons,
    x_arguments,
)
from support.waiting import wait_until

waybill_only = pytest.mark.waybill_only


def in_dlq(channel, count=1):
    wait_until(lambda: queue_exists(channel.connection, "DLQ"), "DLQ is made")
    return collect(channel, "DLQ", count)


def pair(channel, first_arguments, second_arguments):
    """Two queues that take each other's dead letters."""
    first, second = unique("first"), unique("second")
    declare_with(channel, first, **dead_letters_to(second), **first_arguments)
    declare_with(channel, second, **dead_letters_to(first), **second_arguments)
    return first, second


def test_rejected_and_nacked_messages_move_in_order(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    post(queue, *"abcd")
    a, _, c = (get(channel, queue) for _ in range(3))
    channel.basic_reject(a.tag, requeue=False)
    channel.basic_nack(c.tag, multiple=True, requeue=False)

    assert texts_and_redelivered(collect(channel, dead, 3)) == [(text, False) for text in "abc"]
    assert texts(drain(channel, queue)) == ["d"]


def test_dead_letter_tells_its_story_and_loses_only_its_expiration(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    channel.queue_bind(queue, "amq.direct", queue)
    post(queue, "job", exchange="amq.direct", ttl=HOUR, headers={"own": [1]}, message_id="7")
    began = int(time.time())
    expected = vars(reject_next(channel, queue).properties)
    letter = await_message(channel, dead)

    died = header(letter, "x-death")[0]["time"]
    assert began - 1 <= died.timestamp() <= time.time()
    story = {"reason": "rejected", "queue": queue, "exchange": "amq.direct"}
    death = {"original-expiration": str(HOUR), "count": 1, "time": died, "routing-keys": [queue]}
    expected["expiration"] = None
    expected["headers"]["x-death"] = [death | story]
    for which in ("first", "last"):
        expected["headers"] |= {f"x-{which}-death-{name}": story[name] for name in story}
    assert vars(letter.properties) == expected
    assert (letter.method.exchange, letter.method.routing_key) == ("", dead)


@pytest.mark.parametrize("ttl", [None, HOUR])
def test_x_death_has_rabbitmqs_types_and_order(raw, channel, ttl):
    def string(text):
        return b"S" + wire.sized(str(text).encode())

    queue, dead = queue_and_dead_letters(channel)
    publish(channel, queue, "job", ttl=ttl)
    reject_next(channel, queue)
    raw.consume(dead)
    raw.expect(Basic.Deliver)
    properties = raw.read_content().properties

    death = ({b"original-expiration": string(ttl)} if ttl else {}) | {
        b"count": b"l" + (1).to_bytes(8),
        b"reason": string("rejected"),
        b"queue": string(queue),
        b"time": b"T" + properties.partition(b"\x04timeT")[2][:8],
        b"exchange": string(""),
        b"routing-keys": b"A" + wire.sized(string(queue)),
    }
    assert b"\x07x-deathA" + wire.sized(b"F" + wire.table(death)) in properties


def test_dead_letter_keeps_its_own_keys_and_hides_the_blind_ones(channel, post):
    exchange = declare_exchange(channel, "direct")
    queue = queue_with(channel, dead_letter_exchange=exchange)
    targets = [bound_queue(channel, exchange, key) for key in (queue, "cc", "bcc")]
    post(queue, "job", headers={"CC": ["cc"], "BCC": ["bcc"]})
    reject_next(channel, queue)

    for letter in [await_message(channel, target) for target in targets]:
        assert (letter.method.exchange, letter.method.routing_key) == (exchange, queue)
        assert header(letter, "x-death")[0]["routing-keys"] == [queue, "cc"]
        assert (header(letter, "CC"), header(letter, "BCC")) == (["cc"], None)


def test_dead_letter_routing_key_replaces_all_keys(channel, post):
    exchange = declare_exchange(channel, "direct")
    queue = queue_with(channel, dead_letter_exchange=exchange, dead_letter_routing_key="dead")
    dead, other = (
        bound_queue(channel, exchange, "dead"),
        bound_queue(channel, exchange, queue, "cc"),
    )
    post(queue, "job", headers={"CC": ["cc"]})
    reject_next(channel, queue)

    assert await_message(channel, dead).method.routing_key == "dead"
    assert drain(channel, other) == []


def test_dead_letter_follows_alternates_and_exchange_bindings(channel):
    inner, alternate = (declare_exchange(channel, "fanout", internal=True) for _ in range(2))
    exchange = declare_exchange(channel, "direct", arguments={"alternate-exchange": alternate})
    channel.exchange_bind(inner, alternate)
    dead = bound_queue(channel, inner, "")
    queue = queue_with(channel, dead_letter_exchange=exchange)
    send(channel, queue, "job")
    reject_next(channel, queue)

    assert await_message(channel, dead).text == "job"


def test_headers_exchange_sorts_dead_letters_by_reason(channel, post):
    exchange = declare_exchange(channel, "headers")
    queue = queue_with(channel, dead_letter_exchange=exchange)
    targets = {reason: declare_queue(channel) for reason in ("rejected", "expired")}
    for reason, target in targets.items():
        arguments = {"x-match": "all-with-x", "x-first-death-reason": reason}
        channel.queue_bind(target, exchange, arguments=arguments)
    post(queue, "expired", ttl=0)
    post(queue, "rejected")
    reject_next(channel, queue)

    for reason, target in targets.items():
        assert texts(collect(channel, target, 1)) == [reason]


def test_retry_loop_counts_each_kind_of_death_newest_first(channel, post):
    work, wait = pair(channel, {}, {"message_ttl": 10})
    post(work, "job", ttl=HOUR)
    for _ in range(3):
        reject_next(channel, work)

    letter = await_message(channel, work)
    assert deaths(letter) == [(wait, "expired", 3), (work, "rejected", 3)]
    assert header(letter, "x-death")[1]["original-expiration"] == str(HOUR)
    assert header(letter, "x-first-death-queue") == work
    assert header(letter, "x-last-death-queue") == wait


def test_rejected_message_may_go_to_the_end_of_its_own_queue(channel, post):
    queue = unique("queue")
    declare_with(channel, queue, dead_letter_exchange="")
    post(queue, "rejected", "next")
    reject_next(channel, queue)

    assert texts(collect(channel, queue, 2)) == ["next", "rejected"]


def test_publishers_own_death_headers_are_replaced(raw, channel):
    queue, dead = queue_and_dead_letters(channel)
    history = [{"queue": queue, "reason": "rejected", "count": 5}]
    publish(channel, queue, "job", headers={"x-death": history, "x-first-death-queue": "forged"})
    assert header(reject_next(channel, queue), "x-death") == history

    letter = reject_next(channel, dead, requeue=True)
    assert deaths(letter) == [(queue, "rejected", 1)]
    assert header(letter, "x-first-death-queue") == queue
    raw.consume(dead)
    raw.expect(Basic.Deliver)
    assert raw.read_content().properties.count(b"\x07x-death") == 1


def test_dead_letter_does_not_expire_a_second_time(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    post(queue, "job", ttl=SOON)
    let_pass(channel, 3 * SOON)

    assert texts_and_reasons(collect(channel, dead, 1)) == [("job", "expired")]


def test_large_dead_letter_arrives_whole(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    body = bytes(range(256)) * (5 * MIB // 256)
    post(queue, body)
    reject_next(channel, queue)

    assert [each.body == body for each in collect(channel, dead, 1)] == [True]


def test_death_in_one_queue_leaves_the_copy_in_another_untouched(channel, queue, post):
    dying, dead = queue_and_dead_letters(channel)
    post(queue, "shared", headers={"CC": [dying]}, ttl=HOUR)
    reject_next(channel, dying)
    await_message(channel, dead)

    copy = get(channel, queue)
    assert (copy.properties.expiration, header(copy, "x-death")) == (str(HOUR), None)


@pytest.mark.parametrize("method", [Queue.Purge, Queue.Delete], ids=["purge", "delete"])
def test_reject_that_is_followed_at_once_by_emptying_the_queue_is_kept(raw, channel, post, method):
    queue, dead = queue_and_dead_letters(channel)
    rejected = [str(number) for number in range(20)]
    post(queue, *rejected, "discarded")
    for _ in rejected:
        raw.call(Basic.Get(queue=queue), Basic.GetOk)
        raw.read_content()
    nack = Basic.Nack(len(rejected), multiple=True, requeue=False)
    raw.write(wire.method_frame(1, nack) + wire.method_frame(1, method(queue=queue)))

    assert raw.read_method().message_count == 1
    assert texts(collect(channel, dead, len(rejected))) == rejected


@pytest.mark.parametrize("lifetime", ["auto_delete", "exclusive"])
def test_reject_just_before_its_queue_goes_with_the_connection_is_kept(
    url, channel, post, lifetime
):
    dead = declare_queue(channel)
    with confirming_channel(url) as worker:
        arguments = x_arguments(**dead_letters_to(dead))
        queue = declare_queue(worker, arguments=arguments, **{lifetime: True})
        post(queue, "job")
        worker.basic_reject(Consumer(worker, queue).next().tag, requeue=False)

    assert texts(collect(channel, dead, 1)) == ["job"]


def test_dead_letter_pushes_out_the_head_of_a_full_target(channel, post):
    middle, last = queue_and_dead_letters(channel, max_length=1)
    first = queue_with(channel, **dead_letters_to(middle))
    post(first, "a", "b")
    for _ in range(2):
        reject_next(channel, first)

    letter = await_message(channel, last)
    assert (letter.text, deaths(letter)) == ("a", [(middle, "maxlen", 1), (first, "rejected", 1)])


def test_cycle_without_a_reject_leaves_out_only_the_queue_that_closes_it(channel, post):
    exchange = declare_exchange(channel, "fanout")
    queue = queue_with(channel, dead_letter_exchange=exchange, message_ttl=10)
    channel.queue_bind(queue, exchange)
    dead = bound_queue(channel, exchange, "")
    post(queue, "job")
    let_pass(channel, SOON)

    assert [deaths(each) for each in collect(channel, dead, 1)] == [[(queue, "expired", 1)]]


@waybill_only
def test_message_past_its_delivery_limit_goes_to_dlq_by_default(channel, post):
    queue = queue_with(channel, delivery_limit=0)
    post(queue, "poison")
    reject_next(channel, queue, requeue=True)

    assert [deaths(each) for each in in_dlq(channel)] == [[(queue, "delivery_limit", 1)]]
    assert declare_with(channel, "DLQ").queue == "DLQ"


@waybill_only
def test_other_dead_letters_are_discarded_and_counted_by_default(connection, channel, post):
    queue = queue_with(channel, max_length=1)
    post(queue, "expired", ttl=0)
    await_status(channel, queue, waiting=0)
    post(queue, "dropped", "rejected")
    reject_next(channel, queue)

    await_status(channel, queue, expired=1, dropped=1, rejected=1, dead_lettered=0)
    assert not queue_exists(connection, "DLQ")


@waybill_only
@pytest.mark.parametrize(
    "exchange", ["missing", "amq.fanout", ""], ids=["missing", "unbound", "full"]
)
def test_dead_letter_that_no_queue_takes_goes_to_dlq(channel, post, exchange):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    queue = queue_with(channel, dead_letter_exchange=exchange, dead_letter_routing_key=full)
    post(queue, "job")
    reject_next(channel, queue)

    assert [deaths(each) for each in in_dlq(channel)] == [[(queue, "rejected", 1)]]
    await_status(channel, queue, dead_lettered=1, rejected=0)


@waybill_only
def test_dead_letter_that_one_target_refuses_goes_to_the_others_and_to_dlq(channel, post):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    channel.queue_bind(full, "amq.fanout")
    other = bound_queue(channel, "amq.fanout", "")
    post(queue_with(channel, dead_letter_exchange="amq.fanout"), "job", ttl=0)

    assert texts(collect(channel, other, 1)) == texts(in_dlq(channel)) == ["job"]


@waybill_only
def test_at_least_once_waits_until_a_full_target_has_room(connection, channel, post):
    full = queue_with(channel, max_length=2, overflow="reject-publish")
    queue = queue_with(channel, dead_letter_strategy="at-least-once", **dead_letters_to(full))
    post(full, "filler", "filler")
    post(queue, "a", "b", ttl=0)
    let_pass(channel, SOON)
    await_status(channel, queue, waiting=2, ready=0)

    assert texts(Consumer(channel, full).take(4)) == ["filler", "filler", "a", "b"]
    assert not queue_exists(connection, "DLQ")


@waybill_only
def test_dead_letter_that_waits_for_room_is_not_lost_with_its_target(channel, post):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    queue = queue_with(channel, dead_letter_strategy="at-least-once", **dead_letters_to(full))
    post(queue, "job", ttl=0)
    let_pass(channel, SOON)
    channel.queue_delete(full)

    assert texts(in_dlq(channel)) == ["job"]


@waybill_only
def test_cycle_of_expiries_ends_in_dlq(channel, post):
    first, second = pair(channel, {"message_ttl": 10}, {"message_ttl": 0})
    post(first, "job")

    (letter,) = in_dlq(channel)
    assert deaths(letter) == [(second, "expired", 1), (first, "expired", 1)]


@waybill_only
def test_cycle_of_overflows_ends_in_dlq(channel, post):
    first, _ = pair(channel, {"max_length": 0}, {"max_length": 0})
    post(first, "job")

    assert texts_and_reasons(in_dlq(channel)) == [("job", "maxlen")]


@waybill_only
def test_earlier_reject_does_not_excuse_a_cycle_that_it_is_no_part_of(channel, post):
    first, _ = pair(channel, {"message_ttl": 0}, {"message_ttl": 0})
    queue = queue_with(channel, **dead_letters_to(first))
    post(queue, "job")
    reject_next(channel, queue)

    assert texts(in_dlq(channel)) == ["job"]


@waybill_only
def test_dlq_is_made_again_after_it_is_deleted(channel, post):
    queue = queue_with(channel, dead_letter_exchange="missing")
    for text in ("first", "second"):
        post(queue, text, ttl=0)
        assert texts(in_dlq(channel)) == [text]
        channel.queue_delete("DLQ")


@waybill_only
def test_declared_dlq_takes_dead_letters_past_its_limit(channel, post):
    declare_with(channel, "DLQ", max_length=1, overflow="reject-publish")
    post(queue_with(channel, dead_letter_exchange="missing"), *"abc", ttl=0)

    assert texts(in_dlq(channel, 3)) == ["a", "b", "c"]


@waybill_only
@pytest.mark.parametrize(
    ("argument", "fate"), [("message_ttl", "expired"), ("max_length", "dropped")]
)
def test_what_dlq_itself_cannot_pass_on_is_discarded(channel, post, argument, fate):
    declare_with(channel, "DLQ", dead_letter_exchange="missing", **{argument: 0})
    post(queue_with(channel, dead_letter_exchange="missing"), "job", ttl=0)

    await_status(channel, "DLQ", entered=1, waiting=0, **{fate: 1})
