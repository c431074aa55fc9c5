"""A delivery that stays unacknowledged for too long closes its channel.

RabbitMQ looks once a minute, unless its `channel_tick_interval` is lowered.
"""

import pytest
from pika.spec import Basic, Channel

from support.client import get, send, texts_and_redelivered
from support.features import (
    HOUR,
    SOON,
    await_status,
    collect,
    consumer_with,
    header,
    let_pass,
    queue_with,
    takes_at_least,
    transactional,
)

waybill_only = pytest.mark.waybill_only

# Long enough that a busy machine acknowledges in time.
TIMEOUT = 500


@pytest.fixture
def raw(raw, pytestconfig):
    if pytestconfig.getoption("amqp_url"):
        raw.socket.settimeout(70)
    return raw


@pytest.mark.parametrize("method", [Basic.Consume, Basic.Get], ids=["consume", "get"])
def test_late_delivery_closes_its_channel_with_406_and_returns(raw, channel, post, method):
    queue = queue_with(channel, consumer_timeout=SOON)
    post(queue, "job")
    with takes_at_least(SOON):
        raw.send(method(queue=queue))
        if isinstance(raw.read_method(), Basic.ConsumeOk):
            raw.expect(Basic.Deliver)
        raw.read_content()
        close = raw.expect(Channel.Close)

    assert (close.reply_code, close.class_id, close.method_id) == (406, 0, 0)
    raw.send(Channel.CloseOk())
    assert texts_and_redelivered(collect(channel, queue, 1)) == [("job", True)]


@waybill_only
@pytest.mark.parametrize("arguments", [{}, {"consumer_timeout": HOUR}], ids=["alone", "shorter"])
def test_consumer_may_bring_its_own_timeout(raw, channel, arguments):
    queue = queue_with(channel, **arguments)
    send(channel, queue, "job")
    raw.call(Basic.Consume(queue=queue, arguments={"x-consumer-timeout": SOON}), Basic.ConsumeOk)
    raw.read_delivery()

    assert raw.expect(Channel.Close).reply_code == 406


@waybill_only
def test_consumers_longer_timeout_replaces_the_queues(channel):
    queue = queue_with(channel, consumer_timeout=SOON)
    consumer = consumer_with(channel, queue, consumer_timeout=HOUR)
    send(channel, queue, "job")
    consumer.next()
    let_pass(channel, 3 * SOON)

    assert consumer.is_starved(waiting=0)


def test_each_delivery_has_its_own_time(raw, channel):
    queue = queue_with(channel, consumer_timeout=TIMEOUT)
    raw.consume(queue)
    send(channel, queue, "acknowledged")
    first, _ = raw.read_delivery()
    let_pass(channel, SOON)

    with takes_at_least(TIMEOUT):
        send(channel, queue, "late")
        raw.read_delivery()
        raw.send(Basic.Ack(first.delivery_tag))
        raw.expect(Channel.Close)


def test_consumer_that_does_not_acknowledge_is_never_late(channel):
    queue = queue_with(channel, consumer_timeout=SOON)
    consumer = consumer_with(channel, queue, auto_ack=True)
    send(channel, queue, "job")
    consumer.next()
    let_pass(channel, 3 * SOON)

    assert consumer.is_starved(waiting=0)


@waybill_only
def test_hung_consumer_loses_its_group_without_answering_the_close(raw, channel, post):
    queue = queue_with(channel, consumer_timeout=SOON, delivery_limit=5)
    post(queue, "first", "second", group="a")
    raw.consume(queue, prefetch=1)
    raw.read_delivery()

    heir = consumer_with(channel, queue, consumer_timeout=HOUR)
    arrived = [(each.text, header(each, "x-delivery-count")) for each in heir.take(2)]
    assert arrived == [("first", 1), ("second", None)]


@waybill_only
def test_delivery_that_a_transaction_has_settled_is_never_late(connection, channel):
    queue = queue_with(channel, consumer_timeout=TIMEOUT)
    send(channel, queue, "job")
    tx = transactional(connection)
    tx.basic_ack(get(tx, queue).tag)
    let_pass(channel, TIMEOUT + SOON)
    tx.tx_commit()

    await_status(channel, queue, acknowledged=1)
