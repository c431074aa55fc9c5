"""Publishes and settlements take effect at the commit, all together or not at all."""

import pytest
from pika.spec import Basic, Channel, Confirm, Exchange, Tx

from support import MIB
from support.client import (
    Consumer,
    bound_queue,
    channel_error,
    declare_exchange,
    declare_queue,
    drain,
    get,
    send,
    texts,
    texts_and_redelivered,
    unique,
    waiting_count,
)
from support.features import (
    SOON,
    await_message,
    collect,
    encoded_properties,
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
)


@pytest.fixture
def tx(connection):
    return transactional(connection)


@pytest.fixture
def full(channel):
    return queue_with(channel, max_length=0, overflow="reject-publish")


def assert_blames(close, code, method):
    assert (close.reply_code, close.class_id, close.method_id) == (
        code,
        *divmod(method.INDEX, 65536),
    )


def test_publishes_enter_all_their_queues_at_the_commit(channel, tx, post):
    queues = [declare_queue(channel, durable=durable) for durable in (True, True, False)]
    for queue in queues:
        post(queue, "one", "two", via=tx)
    assert [get(tx, queue) for queue in queues] == [None] * 3

    tx.tx_commit()
    assert [texts(drain(channel, queue)) for queue in queues] == [["one", "two"]] * 3


def test_consumer_sees_nothing_before_the_commit(channel, tx, queue, post):
    consumer = Consumer(channel, queue)
    post(queue, "committed", via=tx)
    waiting_count(tx, queue)
    post(queue, "plain")
    assert consumer.next().text == "plain"

    tx.tx_commit()
    assert consumer.next().text == "committed"


def test_transactions_are_in_the_order_of_their_commits(connection, channel, tx, queue, post):
    other = transactional(connection)
    post(queue, "a1", via=tx)
    post(queue, "b1", via=other)
    post(queue, "a2", via=tx)
    post(queue, "b2", via=other)
    other.tx_commit()
    tx.tx_commit()

    assert texts(drain(channel, queue)) == ["b1", "b2", "a1", "a2"]


def test_small_large_transient_and_persistent_messages_keep_their_order(channel, tx, queue):
    bodies = [bytes([number]) * size for number, size in enumerate([1, 1, 3 * MIB, 3 * MIB] * 2)]
    for number, body in enumerate(bodies):
        publish(tx, queue, body, delivery_mode=1 + number % 2)
    tx.tx_commit()

    assert [each.body == bodies.pop(0) for each in drain(channel, queue)] == [True] * 8


def test_rollback_discards_the_publishes_and_begins_a_new_transaction(channel, tx, queue, post):
    post(queue, "rolled back", via=tx)
    tx.tx_rollback()
    post(queue, "committed", via=tx)
    tx.tx_commit()
    tx.tx_commit()

    assert texts(drain(channel, queue)) == ["committed"]


def test_selecting_again_keeps_the_open_transaction(channel, tx, queue):
    send(tx, queue, "kept")
    tx.tx_select()
    tx.tx_commit()

    assert texts(drain(channel, queue)) == ["kept"]


def test_empty_transaction_commits_and_rolls_back(raw):
    raw.call(Tx.Select(), Tx.SelectOk)

    assert raw.call(Tx.Commit(), Tx.CommitOk) == Tx.CommitOk()
    assert raw.call(Tx.Rollback(), Tx.RollbackOk) == Tx.RollbackOk()


def test_commit_moves_a_message(channel, tx, queue, post):
    target = declare_queue(channel)
    post(queue, "job")
    tx.basic_ack(get(tx, queue).tag)
    post(target, "result", via=tx)
    tx.tx_commit()
    tx.close()

    assert (drain(channel, queue), texts(drain(channel, target))) == ([], ["result"])


def test_closing_the_channel_rolls_back(channel, tx, queue, post):
    post(queue, "job")
    tx.basic_ack(get(tx, queue).tag)
    post(queue, "result", via=tx)
    tx.close()

    assert texts_and_redelivered(collect(channel, queue, 1)) == [("job", True)]


def test_losing_the_socket_rolls_back(raw, channel, queue, post):
    post(queue, "job")
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.consume(queue)
    raw.send(Basic.Ack(raw.read_delivery()[0].delivery_tag))
    raw.publish(queue, b"result")
    raw.call(Basic.Qos(), Basic.QosOk)
    raw.hang_up()

    assert texts_and_redelivered(collect(channel, queue, 1)) == [("job", True)]


@pytest.mark.parametrize("settle", ["basic_ack", "basic_nack", "basic_reject"])
def test_rolled_back_delivery_stays_with_the_channel_under_its_tag(channel, tx, queue, settle):
    send(channel, queue, "job")
    tag = get(tx, queue).tag
    getattr(tx, settle)(tag)
    tx.tx_rollback()
    assert get(channel, queue) is None

    tx.basic_ack(tag)
    tx.tx_commit()
    tx.close()
    assert drain(channel, queue) == []


def test_multiple_covers_rolled_back_deliveries_and_passes_over_settled_ones(channel, tx, queue):
    send(channel, queue, *"abcd")
    a, b, c, _ = (get(tx, queue) for _ in range(4))
    tx.basic_ack(a.tag)
    tx.tx_rollback()
    tx.basic_reject(b.tag, requeue=True)
    tx.basic_ack(c.tag, multiple=True)
    tx.tx_commit()
    tx.close()

    assert texts(collect(channel, queue, 2)) == ["b", "d"]


def test_requeue_waits_for_the_commit(channel, tx, queue, post):
    post(queue, "job")
    reject_next(tx, queue, requeue=True)
    assert get(tx, queue) is None

    tx.tx_commit()
    assert texts_and_redelivered(collect(channel, queue, 1)) == [("job", True)]


def test_reject_is_dead_lettered_only_by_a_commit(channel, tx, post):
    queue, dead = queue_and_dead_letters(channel)
    post(queue, "spared", "rejected")
    reject_next(tx, queue)
    tx.tx_rollback()
    reject_next(tx, queue)
    assert get(tx, dead) is None

    tx.tx_commit()
    assert texts_and_reasons(collect(channel, dead, 1)) == [("rejected", "rejected")]


def test_recover_spares_what_the_transaction_has_settled(channel, tx, queue):
    send(channel, queue, "settled", "recovered")
    settled, _ = get(tx, queue), get(tx, queue)
    tx.basic_ack(settled.tag)
    tx.basic_recover(requeue=True)

    assert texts(drain(channel, queue)) == ["recovered"]


def test_automatic_acknowledgement_is_not_rolled_back(channel, tx, queue):
    send(channel, queue, "job")
    get(tx, queue, auto_ack=True)
    tx.tx_rollback()
    tx.close()

    assert drain(channel, queue) == []


def test_settled_delivery_counts_against_the_prefetch_until_the_commit(channel, tx, queue, post):
    post(queue, "first", "second")
    tx.basic_qos(prefetch_count=1)
    consumer = Consumer(tx, queue)
    tx.basic_ack(consumer.next().tag)
    assert consumer.is_starved(waiting=1)

    tx.tx_commit()
    assert consumer.next().text == "second"


def test_commit_succeeds_though_the_queue_of_a_settled_delivery_has_gone(channel, tx, queue, post):
    target = declare_queue(channel)
    post(queue, "job")
    tx.basic_ack(get(tx, queue).tag)
    post(target, "result", via=tx)
    tx.queue_delete(queue)
    tx.tx_commit()

    assert texts(drain(channel, target)) == ["result"]


def test_mandatory_return_comes_at_the_commit_and_before_its_answer(raw):
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.publish(unique("nowhere"), b"rolled back", mandatory=True)
    raw.call(Tx.Rollback(), Tx.RollbackOk)
    raw.publish(unique("nowhere"), b"returned", mandatory=True)
    raw.call(Basic.Qos(), Basic.QosOk)

    assert raw.call(Tx.Commit(), Basic.Return).reply_code == 312
    assert raw.read_content().body == b"returned"
    raw.expect(Tx.CommitOk)


@pytest.mark.parametrize("method", [Tx.Commit(), Tx.Rollback()], ids=["commit", "rollback"])
def test_ending_a_transaction_without_selecting_is_406(raw, method):
    assert_blames(raw.call(method, Channel.Close), 406, method)


@pytest.mark.parametrize(
    ("first", "second"), [(Tx, Confirm), (Confirm, Tx)], ids=["confirms", "transactions"]
)
def test_transactions_and_confirms_on_one_channel_is_406(raw, first, second):
    raw.call(first.Select(), first.SelectOk)

    assert_blames(raw.call(second.Select(), Channel.Close), 406, second.Select)


def test_settling_twice_is_406_before_the_commit(raw, channel, queue):
    send(channel, queue, "job")
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.consume(queue)
    ack = Basic.Ack(raw.read_delivery()[0].delivery_tag)
    raw.send(ack)

    assert_blames(raw.call(ack, Channel.Close), 406, ack)


def test_publish_to_a_missing_exchange_is_404_before_the_commit(raw):
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.publish("key", b"lost", exchange="missing")

    assert_blames(raw.expect(Channel.Close), 404, Basic.Publish)


def test_commit_to_a_full_queue_is_406(raw, full):
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.publish(full, b"refused")

    assert_blames(raw.call(Tx.Commit(), Channel.Close), 406, Tx.Commit)


def test_commit_pushes_out_the_head_of_a_full_queue(channel, tx, post):
    queue, dead = queue_and_dead_letters(channel, max_length=2)
    post(queue, "a")
    post(queue, *"bcd", via=tx)
    tx.tx_commit()

    assert texts(collect(channel, dead, 2)) == ["a", "b"]
    assert texts(drain(channel, queue)) == ["c", "d"]


def test_ttl_starts_at_the_commit(channel, tx, post):
    queue, dead = queue_and_dead_letters(channel, message_ttl=SOON)
    post(queue, "job", via=tx)
    let_pass(channel, SOON)

    with takes_at_least(SOON):
        tx.tx_commit()
        await_message(channel, dead)


@pytest.mark.waybill_only
def test_commit_to_a_full_queue_changes_no_other(channel, tx, queue, full, post):
    target = declare_queue(channel)
    post(queue, "job")
    tx.basic_ack(get(tx, queue).tag)
    for each in (target, full, target):
        post(each, "result", via=tx)
    with channel_error(406, full):
        tx.tx_commit()

    assert texts_and_redelivered(collect(channel, queue, 1)) == [("job", True)]
    assert status(channel, target)["entered"] == 0


@pytest.mark.waybill_only
@pytest.mark.parametrize("overflow", ["reject-publish", "reject-publish-dlx"])
@pytest.mark.parametrize("limit", ["max_length", "max_length_bytes"])
def test_commit_fails_if_its_messages_fit_only_one_by_one(channel, tx, limit, overflow):
    queue, dead = queue_and_dead_letters(channel, overflow=overflow, **{limit: 2})
    store(tx, queue, *"abc")
    with channel_error(406):
        tx.tx_commit()

    assert drain(channel, queue) == drain(channel, dead) == []


@pytest.mark.waybill_only
def test_commit_is_404_as_a_whole_if_an_exchange_has_gone(raw, channel, queue):
    exchange = declare_exchange(channel, "fanout")
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.publish(queue, b"innocent")
    raw.publish("", b"stranded", exchange=exchange)
    raw.call(Exchange.Delete(exchange=exchange), Exchange.DeleteOk)

    assert_blames(raw.call(Tx.Commit(), Channel.Close), 404, Tx.Commit)
    assert drain(channel, queue) == []


@pytest.mark.waybill_only
def test_messages_are_routed_at_the_commit(channel, tx, post):
    exchange = declare_exchange(channel, "fanout")
    early = bound_queue(channel, exchange, "")
    post("", "news", exchange=exchange, via=tx)
    tx.queue_unbind(early, exchange, "")
    late = bound_queue(tx, exchange, "")
    tx.tx_commit()

    assert (drain(channel, early), texts(drain(channel, late))) == ([], ["news"])


@pytest.mark.waybill_only
def test_pipelined_commits_are_answered_one_by_one(raw, channel, queue):
    raw.call(Tx.Select(), Tx.SelectOk)
    for number in range(100):
        raw.publish(queue, b"%d" % number, properties=encoded_properties(delivery_mode=2))
        raw.send(Tx.Rollback() if number % 2 else Tx.Commit())
    answers = [raw.read_method() for _ in range(100)]

    assert answers == [Tx.CommitOk(), Tx.RollbackOk()] * 50
    assert texts(drain(channel, queue)) == [str(number) for number in range(0, 100, 2)]
