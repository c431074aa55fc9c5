"""Further routing keys in the headers `CC` and `BCC`."""

import pytest
from pika.exceptions import UnroutableError

from support.client import bound_queue, channel_error, declare_exchange, drain, get, texts, unique
from support.features import publish, transactional


@pytest.mark.parametrize("kind", ["direct", "topic"])
def test_every_key_routes_and_only_bcc_is_taken_off(channel, post, kind):
    exchange = declare_exchange(channel, kind)
    queues = [bound_queue(channel, exchange, key) for key in ("to", "cc1", "cc2", "bcc")]
    headers = {"before": 1, "BCC": ["bcc"], "CC": ["cc1", "cc2"], "after": 2}
    post("to", "news", exchange=exchange, headers=headers, message_id="7")
    del headers["BCC"]

    for message in [get(channel, queue) for queue in queues]:
        assert (message.method.routing_key, message.text) == ("to", "news")
        assert (message.properties.headers, message.properties.message_id) == (headers, "7")


def test_queue_named_by_several_keys_gets_one_copy(channel, queue, post):
    post(queue, "once", headers={"CC": [queue, queue], "BCC": [queue]})

    assert texts(drain(channel, queue)) == ["once"]


def test_any_key_with_a_route_keeps_a_mandatory_message(channel, queue):
    publish(channel, unique("nowhere"), "kept", headers={"CC": [], "BCC": [queue]}, mandatory=True)

    assert texts(drain(channel, queue)) == ["kept"]


def test_returned_message_has_lost_its_bcc_too(channel):
    with pytest.raises(UnroutableError) as caught:
        publish(channel, "nowhere", "lost", headers={"CC": ["a"], "BCC": ["b"]}, mandatory=True)

    assert caught.value.messages[0].properties.headers == {"CC": ["a"]}


def test_further_keys_pass_through_exchange_bindings_and_transactions(connection, channel, post):
    source, destination = (declare_exchange(channel, "direct") for _ in range(2))
    channel.exchange_bind(destination, source, "cc")
    queue = bound_queue(channel, destination, "bcc")
    tx = transactional(connection)
    post("to", "news", exchange=source, headers={"CC": ["cc"], "BCC": ["bcc"]}, via=tx)
    tx.tx_commit()

    assert texts(drain(channel, queue)) == ["news"]


@pytest.mark.parametrize("name", ["CC", "BCC"])
def test_header_that_is_no_array_is_406(channel, queue, name):
    with channel_error(406, name):
        publish(channel, queue, "news", headers={name: "key"})


@pytest.mark.waybill_only
def test_keys_may_have_16_kib_together(channel, queue):
    keys = [f"{number:0200}" for number in range(45)]
    publish(channel, queue, "fits", headers={"CC": keys, "BCC": keys[:30]})

    with channel_error(406, "CC"):
        publish(channel, queue, "too many", headers={"CC": keys, "BCC": keys})
