"""Each feature of routing holds across a clean stop and `kill -9`."""

from support.client import (
    Consumer,
    declare_exchange,
    declare_queue,
    drain,
    get,
    publish_keys,
    queue_exists,
    texts,
)
from support.features import (
    publish,
    store,
)


def test_exchange_bindings_alternates_and_headers_bindings_survive(restart, channel, queue):
    headers = declare_exchange(channel, "headers", durable=True)
    channel.queue_bind(queue, headers, arguments={"x-match": "any", "a": 1, "b": 2})
    middle = declare_exchange(
        channel, "direct", durable=True, arguments={"alternate-exchange": headers}
    )
    for key in ("kept", "removed"):
        channel.exchange_bind(middle, "amq.topic", key)
    channel.exchange_unbind(middle, "amq.topic", "removed")

    channel = restart()
    for key, value in [("removed", 1), ("kept", 2), ("kept", 1)]:
        publish(channel, key, f"{key} {value}", exchange="amq.topic", headers={"a": value})
    assert texts(drain(channel, queue)) == ["kept 1"]


def test_binding_to_a_transient_or_deleted_exchange_does_not_survive(restart, channel, queue):
    names = [declare_exchange(channel, "fanout", durable=durable) for durable in (False, True)]
    for name in names:
        channel.exchange_bind(name, "amq.fanout")
    channel.exchange_delete(names[1])

    channel = restart()
    for name in names:
        channel.exchange_declare(name, "fanout", durable=True)
        channel.queue_bind(queue, name)
    publish_keys(channel, "amq.fanout", "unheard")
    assert drain(channel, queue) == []


def test_consistent_hash_makes_the_same_choices(restart, channel):
    arguments = {"hash-header": "account"}
    exchange = declare_exchange(channel, "x-consistent-hash", durable=True, arguments=arguments)
    queues = [declare_queue(channel) for _ in range(3)]
    for weight, queue in enumerate(queues, 1):
        channel.queue_bind(queue, exchange, str(weight))

    def placement(channel):
        for number in range(50):
            publish(channel, "", str(number), exchange=exchange, headers={"account": number})
        return [texts(drain(channel, queue)) for queue in queues]

    assert placement(channel) == placement(restart())


def test_delayed_message_exchange_keeps_its_type(restart, channel, queue):
    arguments = {"x-delayed-type": "topic"}
    exchange = declare_exchange(channel, "x-delayed-message", durable=True, arguments=arguments)
    channel.queue_bind(queue, exchange, "a.*")

    channel = restart()
    publish_keys(channel, exchange, "b", "a.b")
    assert texts(drain(channel, queue)) == ["a.b"]


def test_direct_answer_is_never_stored(broker, channel, queue):
    caller = Consumer(channel, "amq.rabbitmq.reply-to", auto_ack=True)
    store(channel, queue, "a stored request", reply_to=caller.queue)
    store(channel, get(channel, queue).properties.reply_to, "a fleeting answer")
    caller.next()
    broker.stop(channel.connection)

    stored = b"".join(path.read_bytes() for path in broker.journal_dir.glob("*.log"))
    assert b"a stored request" in stored
    assert b"a fleeting answer" not in stored


def test_address_of_an_earlier_run_leads_to_nobody(restart, channel, queue):
    def call(channel):
        caller = Consumer(channel, "amq.rabbitmq.reply-to", auto_ack=True)
        store(channel, queue, "request", reply_to=caller.queue)

    for _ in range(2):
        channel = restart()
        call(channel)

    old, new = (each.properties.reply_to for each in drain(channel, queue))
    assert [queue_exists(channel.connection, each) for each in (old, new)] == [False, True]
